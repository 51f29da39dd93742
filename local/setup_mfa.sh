#!/usr/bin/env bash
# Creates the Montreal Forced Aligner's own environment (1.7 GB) once, and prints the path of mfa.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
# shellcheck source=local/conda.sh
. "${root}/local/conda.sh"

mkdir -p "${root}/.tools"
if ! conda_create "${root}/.tools/mfa" montreal-forced-aligner=3.3.9; then
    find_conda >/dev/null ||
        echo "error: MFA comes from conda-forge: install micromamba, mamba or conda first" >&2
    exit 1
fi
echo "${root}/.tools/mfa/bin/mfa"
