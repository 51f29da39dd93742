#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"

target=de
if [ "${1:-}" = --target ]; then
    target=${2:-}
    shift 2
fi
token_type=bpe
if [ "${target}" = zh-CN ] || [ "${target}" = ja ]; then token_type=char; fi

exec ./asr.sh \
    --translation true \
    --lang "${target}" \
    --local_data_opts "--lang ${target}" \
    --train_set "train_${target}" \
    --valid_set "dev_${target}" \
    --test_sets "test_${target}" \
    --token_type "${token_type}" \
    --nbpe 1000 \
    --ngpu 1 \
    --asr_config conf/paper/train_chat_chunk12.yaml \
    --lm_config conf/train_lm.yaml \
    --inference_config conf/decode.yaml \
    "$@"
