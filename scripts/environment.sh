# Sourced by the other scripts: moves to the checkout's root, and activates an environment that has
# the project and the extras in $1. It is .venv, or the one that EVALHARNESS_VENV names.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
venv=${EVALHARNESS_VENV:-$PWD/.venv}
if [ ! -x "$venv/bin/python" ]; then
    "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11) and
        "Running a model needs Python 3.11 or later. Name one in the variable PYTHON.")'
    "${PYTHON:-python3}" -m venv "$venv"
fi
export PATH=$venv/bin:$PATH

stamp=$venv/installed-$1
wanted="$PWD $(cksum <setup.cfg)"
if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
    echo "Installing evalharness[$1] into $venv" >&2
    install=(python -m pip install --quiet --no-compile)
    python -m pip show --quiet torch 2>/dev/null || "${install[@]}" "torch==2.13.0" # as tested
    "${install[@]}" --editable ".[$1]"
    # pip would compile on one core. Like pip, go on past the files meant for other Pythons.
    python -m compileall -qq -j 0 "$venv/lib" >/dev/null 2>&1 || true
    echo "$wanted" >"$stamp"
fi
