#!/usr/bin/env bash
# newer-glibc.sh PYTHON FOLDER: makes a virtual environment whose interpreter loads glibc 2.39,
# so that TFX 1.21 can be tested on an older Linux. Not meant for production.
set -euo pipefail
. scripts/tools.sh

python=$1
venv=$2
tools="$CACHE/glibc"
sysroot="$tools/x86_64-conda-linux-gnu/sysroot/lib64"

[ -x "$tools/bin/patchelf" ] ||
  conda_install "$tools" sysroot_linux-64=2.39 libstdcxx patchelf ||
  fail "TFX 1.21 needs glibc 2.39. Install micromamba to borrow it, or use TFX 1.16."

# A folder of their own keeps conda's other libraries from hiding the system's.
mkdir -p "$tools/cxx"
cp -L "$tools/lib/libstdc++.so.6" "$tools/lib/libgcc_s.so.1" "$tools/cxx/"

"$python" -m venv --clear --copies --without-pip "$venv"
libraries="$sysroot:$tools/cxx:$("$python" -c 'import sys; print(sys.base_prefix)')/lib"
for interpreter in "$venv"/bin/python*; do
  # Loaded first, these two win over the system's, which ml_metadata cannot use.
  "$tools/bin/patchelf" --add-needed libstdc++.so.6 --add-needed libgcc_s.so.1 "$interpreter"
  "$tools/bin/patchelf" --set-interpreter "$sysroot/ld-linux-x86-64.so.2" \
    --force-rpath --set-rpath "$libraries:/usr/lib/x86_64-linux-gnu" "$interpreter"
done
