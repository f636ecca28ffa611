#!/usr/bin/env bash
# image.sh TARGET IMAGE [ARGUMENT...]: builds kubeflow/Dockerfile, with Docker or else buildah.
# The variable TFX_LINE chooses the version of TFX.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/tools.sh

target=$1
image=$2
line=${TFX_LINE:-1.21}
shift 2
[ "$target" = cpu ] || [ "$target" = gpu ] || fail "There is no target '$target'. Choose TARGET=cpu or TARGET=gpu."

# Beam takes a worker only if its Python and its Beam are those of the launcher.
python=$(python_version "$line")
versions=()
if [ "$line" != 1.21 ]; then
  [ "$target" = cpu ] || fail "The target gpu has TFX 1.21 only."
  lock=locks/image-$line.txt
  [[ $(<"$lock") =~ apache-beam==([0-9.]+) ]] && beam=${BASH_REMATCH[1]}
  versions=(--build-arg "LOCK=$lock" --build-arg "PYTHON_IMAGE=python:$python-slim-trixie"
    --build-arg "BEAM_IMAGE=apache/beam_python${python}_sdk:$beam")
fi

# Docker's client is often installed without an engine.
if docker info >/dev/null 2>&1; then
  build=(docker build)
elif command -v buildah >/dev/null; then
  build=(buildah build --layers)
else
  fail "No Docker engine answers, and buildah is missing. Start Docker, or install buildah (Debian: apt-get install buildah)."
fi

# The locks are for x86-64.
"${build[@]}" --platform linux/amd64 --file kubeflow/Dockerfile --target "$target" --tag "$image" \
  ${versions[@]+"${versions[@]}"} "$@" .
