#!/usr/bin/env bash
# Rewrites the locks from setup.py. Pass --upgrade to move the pins.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/tools.sh

uv=$(find_uv)
for line in 1.16 1.21; do
  python=$(find_python "$uv" "$(python_version "$line")")
  echo "tfx==$line.*" | "$uv" pip compile --quiet setup.py --constraints - \
    --extra examples --extra kubeflow --extra dev \
    --python "$python" --python-platform x86_64-manylinux_2_39 \
    --no-header --no-annotate --output-file "locks/tfx-$line.txt" "$@"
done
