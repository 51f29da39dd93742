#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"

exec ./asr.sh \
    --lang en \
    --token_type word \
    --align_config conf/align_ctc.yaml \
    --align_init true \
    --asr_config conf/train_aligner.yaml \
    --asr_tag aligner \
    --inference_config conf/decode.yaml \
    "$@"
