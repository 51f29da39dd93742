# shellcheck shell=bash
# Sets $python: the one given with --python, or the project's own, set up on first use.
MAIN_ROOT=$(cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../../.." && pwd)

if [ -z "${python:-}" ]; then
    "${MAIN_ROOT}/local/setup.sh" || exit
    python=${MAIN_ROOT}/.venv/bin/python
    export PATH="${MAIN_ROOT}/.venv/bin:${PATH}"
elif ! "${python}" -c "import espnet_chunkwise" 2>/dev/null; then
    echo "error: --python ${python} cannot import espnet_chunkwise;" \
        "run: ${python} -m pip install '${MAIN_ROOT}'" >&2
    exit 1
fi
export python PYTHONUTF8=1
