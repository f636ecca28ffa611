#!/usr/bin/env bash
# check-install.sh wheel|sdist|git [LINE]: installs the package as a user would, into an empty
# environment outside the checkout, and runs the rain example there.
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
"$uv" venv --quiet --python "$python" env
"$uv" pip install --quiet --compile-bytecode --python env/bin/python \
  --constraints "$checkout/locks/tfx-$line.txt" "tfx-sequences[examples] @ $source"
for name in components pipeline kubeflow; do
  ! compgen -G "env/lib/python*/site-packages/$name" >/dev/null || fail "$name is installed as a top-level package."
done
env/bin/tfx-sequences run --example rain
ls output/rain/serving/*/saved_model.pb
