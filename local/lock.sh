#!/usr/bin/env bash
# Rewrites requirements.lock after a change to pyproject.toml. Arguments go to uv: --upgrade, say.
set -euo pipefail
cd "$(dirname "$0")/.."
# torch is held at the release that the tests and the published figures ran on.
echo "torch==2.11.0" | .tools/uv/bin/uv pip compile --quiet pyproject.toml --constraints - \
    --all-extras --universal --python-version 3.12 --prerelease disallow --no-header --no-annotate \
    --output-file requirements.lock "$@"
