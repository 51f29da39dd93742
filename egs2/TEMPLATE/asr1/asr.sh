#!/usr/bin/env bash
# The recipe driver. `./run.sh --help` lists the stages and the options; they are defined in
# espnet_chunkwise/recipe/stages.py and espnet_chunkwise/recipe/options.py.
set -euo pipefail

python=
previous=
for argument in "$@"; do
    if [ "${previous}" = --python ]; then python=${argument}; fi
    if [[ ${argument} == --python=* ]]; then python=${argument#*=}; fi
    previous=${argument}
done

# shellcheck source=egs2/TEMPLATE/asr1/path.sh
. ./path.sh
# shellcheck source=egs2/TEMPLATE/asr1/cmd.sh
. ./cmd.sh

exec "${python}" -m espnet_chunkwise.bin.recipe "$@"
