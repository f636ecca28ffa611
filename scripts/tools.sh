# Finds or installs uv and Python. Sourced, from the root of the checkout.

CACHE="$PWD/.cache"
export UV_SYSTEM_CERTS=1  # Trust what the system trusts, for proxies that inspect TLS.

fail() {
  echo "$*" >&2
  exit 1
}

# The newest TFX line with wheels for this host.
host_line() {
  local glibc
  glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null | cut -d. -f2) || true
  if [ "$(uname -sm)" = "Darwin arm64" ] || [ "${glibc:-0}" -ge 39 ]; then echo 1.21; else echo 1.16; fi
}

python_version() {
  case "$1" in
    1.16) echo 3.10 ;;
    1.21) echo 3.11 ;;
    *) fail "There is no lock for TFX $1. Choose 1.16 or 1.21." ;;
  esac
}

need_compiler() {
  local compiler=${CXX:-c++}
  $compiler --version >/dev/null 2>&1 ||
    fail "TFX needs pyfarmhash, which has to be compiled, but the C++ compiler '$compiler' does not run.
Install one, or name yours in CXX:
  Debian, Ubuntu: apt-get install g++ python3-dev
  Fedora:         dnf install gcc-c++ python3-devel
  macOS:          xcode-select --install"
}

# conda_install PREFIX PACKAGE...
conda_install() {
  local tool prefix=$1
  shift
  tool=$(command -v micromamba || command -v mamba || command -v conda) || return 1
  "$tool" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
}

find_uv() {
  command -v uv && return
  local uv="$CACHE/uv/bin/uv"
  [ -x "$uv" ] ||
    python3 -m pip install --quiet --target "$CACHE/uv" uv >/dev/null 2>&1 ||
    { python3 -m venv "$CACHE/uv" && "$CACHE/uv/bin/pip" install --quiet uv; } >/dev/null 2>&1 ||
    { rm -rf "$CACHE/uv" && conda_install "$CACHE/uv" uv; } ||
    fail "uv is missing and could not be installed. Install uv, or pip (Debian: python3-pip)."
  echo "$uv"
}

# find_python UV VERSION
find_python() {
  local uv=$1 version=$2 python
  "$uv" python find --system --no-project "$version" 2>/dev/null && return
  for python in "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version".*/bin/python \
    "$CACHE/python-$version/bin/python"; do
    [ -x "$python" ] && echo "$python" && return
  done
  if conda_install "$CACHE/python-$version" "python=$version"; then
    echo "$CACHE/python-$version/bin/python"
  elif "$uv" python install --quiet --no-bin "$version" >&2; then
    "$uv" python find --system --no-project "$version"
  else
    fail "Python $version is missing and could not be installed. Install it, or micromamba."
  fi
}
