#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"

exec ./asr.sh \
    --lang en \
    --token_type word \
    --align_config conf/align_ctc.yaml \
    --lm_config conf/train_lm.yaml \
    --asr_config conf/train_aligner.yaml \
    --inference_config conf/decode.yaml \
    "$@"
