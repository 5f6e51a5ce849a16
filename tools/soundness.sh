#!/usr/bin/env bash
# The soundness test with many seeds: tools/soundness.sh [SEEDS]. It fails if labels that are coin
# flips get a certified error below 40%, and else says how many commands it tried.
set -euo pipefail
cd "$(dirname "$0")/.."

GENGAP_SOUNDNESS_SEEDS=${1:-50} cargo test --release -p gengap --test it soundness -- --nocapture |
    awk '/ commands, of which / { tried += $(NF - 7); certified += $(NF - 3); next } { print }
        END { print tried " commands, of which " certified " certified a bound" }'
