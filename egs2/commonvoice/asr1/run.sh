#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"

exec ./asr.sh \
    --lang de \
    --test_sets "test test_voxpopuli test_mls" \
    --nbpe 1000 \
    --ngpu 1 \
    --align_config conf/paper/train_ctc_offline.yaml \
    --asr_config conf/paper/train_chat_chunk12.yaml \
    --lm_config conf/train_lm.yaml \
    --inference_config conf/decode.yaml \
    "$@"
