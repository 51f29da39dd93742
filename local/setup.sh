#!/usr/bin/env bash
# Sets up .venv from requirements.lock, and sclite. It does nothing when all is in place.
# Usage: local/setup.sh [--espeak]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
tools=${root}/.tools
venv=${root}/.venv
# shellcheck source=local/conda.sh
. "${root}/local/conda.sh"

find_python() {
    local candidate
    for candidate in python3.12 python3.13 python3 python \
        "${PYENV_ROOT:-${HOME}/.pyenv}"/versions/3.1[23]*/bin/python \
        "${HOME}"/.local/share/uv/python/cpython-3.1[23]*/bin/python3; do
        if "${candidate}" -c 'import sys, ensurepip
assert sys.version_info[:2] in ((3, 12), (3, 13))
print(sys.executable)' 2>/dev/null; then return; fi
    done
    conda_create "${tools}/python" python=3.12 && echo "${tools}/python/bin/python"
}

install_packages() {
    local python
    if ! python=$(find_python); then
        echo "error: Python 3.12 or 3.13 with venv is needed, and none was found;" \
            "install one (on Ubuntu: sudo apt-get install python3.12-venv)" >&2
        exit 1
    fi
    echo "setting up ${venv} with ${python} (about 6 GB, most of it torch)" >&2
    if ! "${tools}/uv/bin/uv" --version >/dev/null 2>&1; then
        "${python}" -m venv --clear "${tools}/uv"
        "${tools}/uv/bin/python" -m pip install --quiet --disable-pip-version-check 'uv>=0.9,<1'
    fi
    # uv brings its own certificates, which fail behind a proxy that the system trusts.
    if [ -e /etc/ssl/certs/ca-certificates.crt ]; then
        export SSL_CERT_FILE=${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}
    fi
    local uv=("${tools}/uv/bin/uv" --quiet)
    "${venv}/bin/python" -c "" 2>/dev/null || "${uv[@]}" venv --clear --python "${python}" "${venv}"
    "${uv[@]}" pip install --python "${venv}" --requirement "${root}/requirements.lock"
    "${uv[@]}" pip install --python "${venv}" --no-deps --editable "${root}"
}

has_program() {
    [ -x "${venv}/bin/$1" ] || command -v "$1" >/dev/null
}

# install_program PROGRAM PACKAGE: conda-forge and Debian name these packages alike.
install_program() {
    if conda_create "${tools}/$2" "$2"; then
        ln -sf "${tools}/$2/bin/$1" "${venv}/bin/$1"
    elif [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
        echo "installing $2 with apt-get" >&2
        (apt-get update && apt-get install --yes "$2") >"${tools}/apt.log" 2>&1
    else
        return 1
    fi
}

mkdir -p "${tools}"
# Recipes that start together take turns.
if command -v flock >/dev/null; then
    exec 9>"${tools}/setup.lock"
    flock 9
fi

wanted="${root} $(cat "${root}/requirements.lock" "${root}/pyproject.toml" | cksum)"
if [ "$(cat "${venv}/.installed" 2>/dev/null)" != "${wanted}" ]; then
    install_packages
    if ! has_program sclite && ! has_program sctk && ! install_program sclite sctk; then
        echo "warning: jiwer will score until you run: sudo apt-get install sctk" >&2
    fi
    echo "${wanted}" >"${venv}/.installed"
fi
if [ "${1:-}" = --espeak ] && ! has_program espeak-ng && ! install_program espeak-ng espeak-ng; then
    echo "error: espeak-ng is needed; run: sudo apt-get install espeak-ng sctk" >&2
    exit 1
fi
