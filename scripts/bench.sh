#!/usr/bin/env bash
# bench.sh VENV [NAME...]: runs the benchmarks.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/tools.sh

python="$1/bin/python"
shift
# A peer only. Its dependencies would replace our TFX, so it goes alone into a folder of its own.
[ -d "$CACHE/peers/tfx_addons" ] ||
  "$(find_uv)" pip install --quiet --no-deps --python "$python" --target "$CACHE/peers" tfx-addons==0.6.0
PYTHONPATH="$CACHE/peers" TF_CPP_MIN_LOG_LEVEL=3 "$python" -m benchmarks "$@"
