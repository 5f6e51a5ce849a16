#!/usr/bin/env bash
# Sets up .venv with the package and its peers, then runs every test, Rust and Python. It needs
# cargo and Python 3.11 or later. Afterwards `.venv/bin/python` imports the package from this tree.
set -euo pipefail
cd "$(dirname "$0")/.."

step() {
    printf '\n== %s (at %d s)\n' "$*" "$SECONDS"
    "$@"
}

step python3 -m venv .venv
export PATH="$PWD/.venv/bin:$PATH"
step pip install --quiet uv
# The downloads go on while cargo compiles.
uv pip install --quiet --python .venv -r tests/peers/requirements.txt -r tests/python/requirements.txt &
installing=$!

# The extension is built with the tests' own profile and features, so that nothing compiles twice.
step cargo build --workspace --all-features --lib --bins --tests --examples
step wait $installing
built=$(cd "${CARGO_TARGET_DIR:-target}/debug" && pwd)
ending=$([[ $OSTYPE == darwin* ]] && echo dylib || echo so)
ln -sf "$built/lib_native.$ending" python/gengap/_native.abi3.so
echo "$PWD/python" >"$(python -c 'import site; print(site.getsitepackages()[0])')/gengap.pth"

step cargo test --workspace --all-features
# On tiny models, PyTorch's threads only wait for one another.
step env OMP_NUM_THREADS=1 GENGAP_BIN="$built/gengap" pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal
