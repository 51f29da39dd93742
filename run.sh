#!/usr/bin/env bash
# The quick start: set up, then align, train, decode and score on synthetic speech.
# Options go to the recipe, egs2/synthetic/asr1/run.sh.
set -euo pipefail
cd "$(dirname "$0")"

local/setup.sh --espeak
egs2/synthetic/asr1/run.sh "$@"

if [ $# -eq 0 ]; then
    recipe=egs2/synthetic/asr1
    rate=$(awk -F'|' '$2 ~ /\/test( |$)/ { print $9; exit }' ${recipe}/exp/asr_aligner/RESULTS.md)
    cat <<EOF

Word error rate on unseen synthetic sentences: ${rate} % (${SECONDS} s in all)
Next, transcribe a file:
  .venv/bin/chunkwise transcribe ${recipe}/exp/asr_aligner ${recipe}/data/test/audio/test00000.wav
For real speech, see egs2/an4/asr1/README.md.
EOF
fi
