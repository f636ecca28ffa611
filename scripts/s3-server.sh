#!/usr/bin/env bash
# Installs MinIO, which tests/components/io/test_s3.py runs on loopback, unless it is there already.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/tools.sh

[ -x "$CACHE/minio/bin/minio" ] || command -v minio >/dev/null ||
  conda_install "$CACHE/minio" minio-server ||
  fail "The S3 tests need MinIO. Put minio on the PATH, or install micromamba."
