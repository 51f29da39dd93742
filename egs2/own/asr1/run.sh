#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"

exec ./asr.sh \
    --nbpe 300 \
    --align_config conf/align_ctc.yaml \
    --asr_config conf/train_chat.yaml \
    --lm_config conf/train_lm.yaml \
    --inference_config conf/decode.yaml \
    "$@"
