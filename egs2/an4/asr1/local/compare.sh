#!/usr/bin/env bash
# Trains both heads and every baseline, and compares them.
# Options such as --corpus and --ngpu go to run.sh. Folders and sets must keep their default names.
set -euo pipefail
cd "$(dirname "$0")/.."

experiments=()
for tag in stock_transducer aligner chat rnnt ctc \
    stock_transducer_offline stock_attention stock_ctc whole_aligner; do
    ./run.sh --asr_tag "${tag}" --asr_config "conf/train_${tag}.yaml" "$@"
    experiments+=("exp/asr_${tag}")
done
# What conf/train_hybrid.yaml gives, without training the same weights again.
for tag in aligner chat; do
    ./run.sh --asr_tag "${tag}" "$@" --stage 12 --stop_stage 13 \
        --inference_tag hybrid --inference_args "--ctc_weight 0.3"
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
# Latency is measured against MFA's times. Six minutes of test speech are too few for MFA to learn
# from, so it gets the training set too.
mkdir -p exp/reference
for table in wav.scp text utt2spk; do
    cat data/{train,dev,test}/"${table}" >"exp/reference/${table}"
done
if [ ! -e exp/reference/words.ctm ]; then
    "${chunkwise}" align exp/reference --source mfa -o exp/reference/words.ctm \
        --dictionary data/dictionary
fi
"${chunkwise}" compare "${experiments[@]}" --word_times exp/reference/words.ctm
