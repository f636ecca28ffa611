#!/usr/bin/env bash
# env.sh FOLDER [LINE]: builds a virtual environment from the lock of a TFX line.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/tools.sh

venv=$1
line=${2:-$(host_line)}
version=$(python_version "$line")

# pyfarmhash, which TFX needs, has no wheel. An environment that holds it needs no compiler.
if [ "$(cat "$venv/tfx-line" 2>/dev/null)" != "$line" ] ||
  ! compgen -G "$venv/lib/python*/site-packages/pyfarmhash-*" >/dev/null; then
  need_compiler
fi
uv=$(find_uv)

if [ "$(cat "$venv/tfx-line" 2>/dev/null)" != "$line" ] || ! "$venv/bin/python" -c ''; then
  python=$(find_python "$uv" "$version")
  echo "Building $venv: TFX $line on Python $version"
  if [ "$line" = 1.21 ] && [ "$(host_line)" != 1.21 ]; then
    bash scripts/newer-glibc.sh "$python" "$venv"
  else
    "$uv" venv --quiet --clear --python "$python" "$venv"
  fi
  echo "$line" >"$venv/tfx-line"
fi

"$uv" pip sync --quiet --python "$venv/bin/python" "locks/tfx-$line.txt"
"$uv" pip install --quiet --no-deps --python "$venv/bin/python" --editable .

# Without bytecode, every process spends about a minute on importing TFX. Most of the installed
# files are never imported, so this is much quicker than compiling them all.
PYTHONDONTWRITEBYTECODE='' "$venv/bin/python" -c 'import tfx.v1' 2>"$venv/import.log" ||
  fail "$(cat "$venv/import.log")"
