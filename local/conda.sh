# shellcheck shell=bash
# Shared by the set-up scripts: packages from conda-forge, with whichever client is installed.

find_conda() {
    command -v micromamba || command -v mamba || command -v conda
}

# conda_create PREFIX PACKAGE...: a finished environment is marked, and a broken one made anew.
conda_create() {
    local prefix=$1 client
    shift
    if [ -e "${prefix}/.complete" ]; then return; fi
    client=$(find_conda) || return
    rm -rf "${prefix}"
    echo "installing $* from conda-forge into ${prefix}" >&2
    if ! "${client}" create --yes --quiet --prefix "${prefix}" --override-channels \
        --channel conda-forge "$@" >"${prefix}.log" 2>&1; then
        echo "conda-forge could not supply $* (log: ${prefix}.log)" >&2
        return 1
    fi
    touch "${prefix}/.complete"
}
