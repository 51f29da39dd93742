#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"

exec ./asr.sh \
    --lang ja \
    --test_sets "eval1 eval2 eval3" \
    --speed_perturb_factors "0.9 1.0 1.1" \
    --token_type char \
    --ngpu 1 \
    --align_config conf/paper/train_ctc_streaming.yaml \
    --align_init true \
    --asr_config conf/paper/train_aligner_streaming_delay0.yaml \
    --lm_config conf/train_lm.yaml \
    --inference_config conf/decode.yaml \
    "$@"
