#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"

hours=960
if [ "${1:-}" = --hours ]; then
    hours=${2:-}
    shift 2
fi

exec ./asr.sh \
    --lang "en_${hours}" \
    --local_data_opts "--subset ${hours}" \
    --train_set "train_${hours}" \
    --test_sets "dev_clean dev_other test_clean test_other" \
    --speed_perturb_factors "0.9 1.0 1.1" \
    --max_wav_duration 36 \
    --nbpe 1000 \
    --ngpu 1 \
    --align_source mfa \
    --align_config conf/paper/train_ctc_offline.yaml \
    --asr_config conf/paper/train_aligner_streaming_delay320.yaml \
    --lm_config conf/train_lm.yaml \
    --inference_config conf/decode.yaml \
    "$@"
