#!/usr/bin/env bash
set -euo pipefail

exec "${python:-python}" -m espnet_chunkwise.corpora.own "$@"
