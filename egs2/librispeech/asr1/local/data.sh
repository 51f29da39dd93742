#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=egs2/TEMPLATE/asr1/db.sh
. ./db.sh

exec "${python:-python}" -m espnet_chunkwise.corpora.librispeech --corpus "${LIBRISPEECH}" "$@"
