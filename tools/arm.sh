#!/usr/bin/env bash
# Runs the kernels' tests for 64-bit ARM under an emulator, which shows that the NEON code is right and
# nothing of its speed. It needs Debian's qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross.
# Where the toolchain lacks that target, micromamba fetches one that has it.
set -euo pipefail
cd "$(dirname "$0")/.."
target=aarch64-unknown-linux-gnu

if [[ ! -d $(rustc --print target-libdir --target $target) ]]; then
    home=$PWD/target/arm-toolchain
    [[ -d $home ]] || micromamba create --quiet --yes --no-deps --prefix "$home" --channel conda-forge \
        rust=1.94 rust-std-$target=1.94 rust-std-x86_64-unknown-linux-gnu=1.94
    export RUSTC=$home/bin/rustc
fi
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"
cargo test --package gengap-kernels --lib --target $target --target-dir target/arm
