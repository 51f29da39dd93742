#!/usr/bin/env bash
# Sets up, and runs the tests. Arguments go to pytest: `./test.sh -m slow` runs the second tier.
set -euo pipefail
cd "$(dirname "$0")"

local/setup.sh
exec .venv/bin/python -m pytest "$@"
