#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"

exec ./asr.sh \
    --lang en \
    --test_sets test_clean \
    --nbpe 100 \
    --align_source mfa \
    --align_config conf/align_ctc.yaml \
    --asr_config conf/train_aligner.yaml \
    --lm_config conf/train_lm.yaml \
    --inference_config conf/decode.yaml \
    "$@"
