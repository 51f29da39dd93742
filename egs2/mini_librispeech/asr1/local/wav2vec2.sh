#!/usr/bin/env bash
# Trains each head on a frozen wav2vec 2.0, and scores that by itself too.
# Options such as --corpus and --ngpu go to run.sh. Folders and sets must keep their default names.
set -euo pipefail
cd "$(dirname "$0")/.."

for head in rnnt aligner chat; do
    # The front end takes nearly all of the decoding time, so the heads share its features.
    ./run.sh --token_type char --asr_tag "wav2vec2_${head}" --asr_config "conf/wav2vec2/${head}.yaml" \
        --inference_tag decode --inference_args "--feature_dir dump/features" "$@"
done

python=
while [ $# -gt 0 ]; do
    if [ "$1" = --python ]; then python=$2; fi
    if [[ $1 == --python=* ]]; then python=${1#*=}; fi
    shift
done
# shellcheck source=egs2/TEMPLATE/asr1/path.sh
. ./path.sh
chunkwise=$(dirname "$(command -v "${python}")")/chunkwise
"${chunkwise}" compare exp/asr_wav2vec2_{rnnt,aligner,chat}
"${python}" local/frontend_ctc.py facebook/wav2vec2-base-960h dump/raw/test_clean dump/features \
    >exp/wav2vec2_ctc.txt
echo "The front end with its own CTC layer:"
"${chunkwise}" score data/test_clean/text exp/wav2vec2_ctc.txt
