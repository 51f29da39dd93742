#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"

# The tag best and the study bring their settings along.
implied=()
if [[ " $* " =~ \ --asr[_-]tag[\ =]best\  ]]; then
    implied=(--asr_config conf/train_best.yaml --align_source mfa --align_dictionary data/dictionary)
elif [[ " $* " =~ \ --study[\ =] ]]; then
    implied=(--align_dictionary data/dictionary)
fi

exec ./asr.sh \
    --lang en \
    --token_type word \
    --align_config conf/align_ctc.yaml \
    --lm_config conf/train_lm.yaml \
    --asr_config conf/train_aligner.yaml \
    --inference_config conf/decode.yaml \
    "${implied[@]}" \
    "$@"
