#!/usr/bin/env bash
# check-install.sh wheel|sdist|git [LINE]: installs the package as a user would, into an empty
# environment outside the checkout, and follows the tutorial there.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/tools.sh

checkout=$PWD
line=${2:-$(host_line)}
uv=$(find_uv)
python=$(find_python "$uv" "$(python_version "$line")")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

# Building the wheel from the sdist checks both.
case "$1" in
  wheel) "$uv" build --quiet --python "$python" --out-dir "$folder" && source=$(echo "$folder"/*.whl) ;;
  sdist) "$uv" build --quiet --python "$python" --sdist --out-dir "$folder" && source=$(echo "$folder"/*.tar.gz) ;;
  git) source="git+file://$checkout" ;;
  *) fail "Choose wheel, sdist or git." ;;
esac

cd "$folder"
unset PYTHONDONTWRITEBYTECODE  # Or each command would compile TFX anew.
"$uv" venv --quiet --python "$python" env
"$uv" pip install --quiet --python env/bin/python \
  --constraints "$checkout/locks/tfx-$line.txt" "tfx-sequences[serve] @ $source"
for name in components pipeline kubeflow; do
  ! compgen -G "env/lib/python*/site-packages/$name" >/dev/null || fail "$name is installed as a top-level package."
done
env/bin/python -c 'from tfx_sequences.pipeline import load_example; load_example("rain")'
cp "$checkout/tests/support/pages.py" .
NO_GCE_CHECK=true timeout 900 env/bin/python pages.py "$checkout/docs/tutorial.md"
