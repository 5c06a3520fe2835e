# shellcheck shell=bash
# What the scripts share. It leaves the shell in the repository root, with fetched tools on the path.
set -euo pipefail
CDPATH='' cd -- "$(dirname "${BASH_SOURCE[0]}")/.."

root=$(pwd -P)
preset=${DUNNOCK_PRESET:-release}
# shellcheck disable=SC2034
build=$root/build/$preset
packages=$root/build/packages
venv=${DUNNOCK_VENV:-$root/build/venv}
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc 2>/dev/null || sysctl -n hw.ncpu)}
export CMAKE_BUILD_PARALLEL_LEVEL=$jobs

# With these, checkouts in different folders share one compiler cache.
export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1

have() { command -v "$1" >/dev/null; }

die() {
  echo "dunnock: error: $*" >&2
  exit 1
}

# lock FILE waits until no other process holds FILE, and holds it until this shell ends.
lock() {
  mkdir -p "$(dirname "$1")"
  exec 9>"$1"
  if have flock; then flock 9; else perl -e 'open(F, ">&=9") and flock(F, 2) or die $!'; fi
}

# The sanitizers of g++ 12 cannot cope with the address randomisation of recent kernels, and a fuzzer is led by it.
at_fixed_addresses() {
  if setarch -R true 2>/dev/null; then setarch -R "$@"; else "$@"; fi
}

use_fetched_tools() {
  [ -d "$packages/tools/usr/bin" ] || return 0
  local libraries=("$packages"/tools/usr/lib/*-linux-*)
  export PATH=$packages/tools/usr/bin:$PATH LD_LIBRARY_PATH=${libraries[0]}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

# need_tools NAME... fetches those that are not on the path.
need_tools() {
  local tool missing=()
  for tool in "$@"; do
    have "$tool" || missing+=("$tool")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  scripts/get-packages "$packages/tools" "${missing[@]}"
  use_fetched_tools
}

# Makes the Python environment of the tests and linters, unless DUNNOCK_VENV names one.
need_python() (
  [ -z "${DUNNOCK_VENV:-}" ] || return 0
  lock "$venv.lock"
  ! cmp -s tests/requirements.txt "$venv/requirements.txt" || return 0
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || die "the tests need Python 3.11 or later as python3"
  echo "Installing the Python packages of the tests in $venv" >&2
  if python3 -c 'import ensurepip' 2>/dev/null; then
    python3 -m venv --clear "$venv"
    "$venv/bin/python" -m pip install --quiet uv
  else
    # Debian's Python lacks pip without the package python3-venv, but pip can install itself from its wheel.
    python3 -m venv --clear --without-pip "$venv"
    scripts/get-packages "$packages/pip" pip
    local wheels=("$packages"/pip/usr/share/python-wheels/pip-*.whl)
    "$venv/bin/python" "${wheels[0]}/pip" install --quiet --ignore-installed pip uv
  fi
  "$venv/bin/uv" pip install --quiet --python "$venv/bin/python" --requirement tests/requirements.txt
  cp tests/requirements.txt "$venv/requirements.txt"
)

use_fetched_tools
