#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"

# Without --asr_config: conf/train_<asr_tag>.yaml if there is one. Otherwise the Aligner, on word
# times if an --align_ option asks for them, or else with no alignment.
given=" $* " model=summed implied=()
if [[ ${given} =~ \ --(align[_-]|from) ]]; then model=aligner; fi
if [[ ${given} =~ \ --asr[_-]tag[\ =]([a-z_]+)\  ]] && [ -e "conf/train_${BASH_REMATCH[1]}.yaml" ]; then
    model=${BASH_REMATCH[1]}
fi
if [ "${model}" = best ] && ! [[ ${given} =~ \ --align[_-]source ]]; then
    implied=(--align_source mfa --align_dictionary data/dictionary)
elif [[ ${given} =~ \ --study[\ =] ]]; then
    implied=(--align_dictionary data/dictionary)
fi

exec ./asr.sh \
    --lang en \
    --token_type word \
    --align_config conf/align_ctc.yaml \
    --lm_config conf/train_lm.yaml \
    --asr_config "conf/train_${model}.yaml" \
    --inference_config conf/decode.yaml \
    "${implied[@]}" \
    "$@"
