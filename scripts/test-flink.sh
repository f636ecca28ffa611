#!/usr/bin/env bash
# test-flink.sh PYTHON [PYTEST ARGUMENT...]: fetches Flink's jars, and runs the tests that need them.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/tools.sh

python=$1
shift
flink="$CACHE/flink"
# The job server uploads its jars with every job, which takes longer than a test's work. It leaves
# out those below a folder of this name, and the cluster has them already.
jars="$flink/gradle/wrapper"

# The tests get a network and process ids of their own. Beam's job server listens on every
# interface, and there it finds only loopback. And when they end, so does all that they started.
private=(unshare --map-root-user --net --pid --mount-proc --kill-child)
"${private[@]}" true || fail "The Flink tests need Linux with user namespaces allowed."

need() {
  local program=$1 prefix="$CACHE/$1"
  shift
  command -v "$program" >/dev/null && return
  [ -x "$prefix/bin/$program" ] || conda_install "$prefix" "$@" ||
    fail "$program is missing. Install Java 17 and Maven, or micromamba."
  PATH="$prefix/bin:$PATH"
}
need java openjdk=17

if ! cmp -s tests/e2e/flink/pom.xml "$flink/pom.xml"; then
  need mvn maven openjdk=17
  rm -rf "$flink"
  mvn --batch-mode --quiet --file tests/e2e/flink/pom.xml dependency:copy-dependencies \
    -DoutputDirectory="$jars"
  cp tests/e2e/flink/pom.xml "$flink/"
fi

export CLASSPATH="$jars/*"
exec "${private[@]}" timeout --foreground --kill-after 10 1800 \
  "$python" -m pytest -m flink tests/e2e/flink "$@"
