#!/usr/bin/env bash
# image.sh TARGET IMAGE [ARGUMENT...]: builds kubeflow/Dockerfile, with Docker or else buildah.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/tools.sh

target=$1
image=$2
shift 2
[ "$target" = cpu ] || [ "$target" = gpu ] || fail "There is no target '$target'. Choose TARGET=cpu or TARGET=gpu."

# Docker's client is often installed without an engine.
if docker info >/dev/null 2>&1; then
  build=(docker build)
elif command -v buildah >/dev/null; then
  build=(buildah build --layers)
else
  fail "No Docker engine answers, and buildah is missing. Start Docker, or install buildah (Debian: apt-get install buildah)."
fi

# The locks are for x86-64.
"${build[@]}" --platform linux/amd64 --file kubeflow/Dockerfile --target "$target" --tag "$image" "$@" .
