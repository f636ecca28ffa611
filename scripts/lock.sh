#!/usr/bin/env bash
# Rewrites the locks from setup.py. Pass --upgrade to move the pins.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/tools.sh

uv=$(find_uv)

# lock LINE FILE ARGUMENT...
lock() {
  local python file=$2
  python=$(find_python "$uv" "$(python_version "$1")")
  shift 2
  "$uv" pip compile --quiet --python "$python" --python-platform x86_64-manylinux_2_39 \
    --no-header --no-annotate --output-file "$file" "$@"
}

for line in 1.16 1.21; do
  echo "tfx==$line.*" | lock "$line" "locks/tfx-$line.txt" setup.py --constraints - \
    --extra examples --extra kubeflow --extra serve --extra dev "$@"
done

# The images have the versions that the tests ran on, without the tools for development.
extras=(--extra examples --extra kubeflow --extra serve)
lock 1.21 locks/image.txt setup.py --constraints locks/tfx-1.21.txt "${extras[@]}" "$@"
lock 1.16 locks/image-1.16.txt setup.py --constraints locks/tfx-1.16.txt "${extras[@]}" "$@"

# What the GPU target adds. The oldest wheels that TensorFlow accepts are those it was built with.
echo "tensorflow[and-cuda]" | lock 1.21 locks/cuda.txt - --constraints locks/image.txt --resolution lowest "$@"
wheels=$(grep '^nvidia-' locks/cuda.txt)
echo "$wheels" >locks/cuda.txt
