# shellcheck shell=bash
# What the scripts share. They source it, and then work from the checkout's root.

set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
cd "$root"
source scripts/lib/toolchain.sh

# One job per core, as far as memory allows: the files with Beast take up to 2 GiB each.
job_count() {
  local bytes limit jobs
  bytes=$(($(awk '$1 == "MemAvailable:" { print $2 }' /proc/meminfo) * 1024))
  limit=$(cat /sys/fs/cgroup/memory.max 2>/dev/null || true)
  if [[ $limit =~ ^[0-9]+$ ]] && ((limit < bytes)); then
    bytes=$limit
  fi
  jobs=$((bytes >> 31))
  jobs=$((jobs < $(nproc) ? jobs : $(nproc)))
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((jobs > 1 ? jobs : 1))}"
}

# is_configured PRESET VARIABLE VALUE
is_configured() {
  [[ -f build/$1/build.ninja ]] && grep -qx "$2:[A-Z]*=$3" "build/$1/CMakeCache.txt"
}

# configure PRESET ON|OFF: readies build/PRESET, with tests or without. A folder that already has
# what is asked for is left alone, so going from one script to another recompiles nothing.
configure() {
  local cuda=OFF architectures=${TROUPE_CUDA_ARCHITECTURES:-} werror=${TROUPE_WERROR:-}
  ! has_cuda_toolkit || cuda=ON
  if ! is_configured "$1" TROUPE_TESTS "\\(ON\\|$2\\)" ||
    ! is_configured "$1" TROUPE_WERROR "${werror:-.*}" ||
    ! is_configured "$1" TROUPE_CUDA $cuda ||
    ! is_configured "$1" TROUPE_CUDA_ARCHITECTURES "${architectures:-.*}" ||
    { is_configured "$1" boost_context_library '.*NOTFOUND' && has_boost_context; }; then
    cmake --preset "$1" -DTROUPE_TESTS="$2" -DTROUPE_CUDA=$cuda ${werror:+"-DTROUPE_WERROR=$werror"} \
      ${architectures:+"-DTROUPE_CUDA_ARCHITECTURES=$architectures"} >&2
  fi
}

# build PRESET [TARGET]
build() {
  cmake --build --preset "$1" --parallel "$(job_count)" --target "${2:-all}" >&2
}

# Puts the tools of requirements-dev.txt on the PATH, and links build/venv to them. Clones with the
# same pins share them.
use_python_tools() {
  local venv
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
    fail "the tools need Python 3.10 or later as python3"
  venv=$cache/venv-$({ python3 -VV && cat requirements-dev.txt; } | sha256sum | cut -c1-12)
  mkdir -p "$cache"
  (
    flock 9
    if [[ ! -f $venv/complete || ! -x $venv/bin/python ]]; then
      say "installing the Python tools into $venv"
      python3 -m venv --clear "$venv"
      "$venv/bin/pip" install --quiet --no-deps --requirement requirements-dev.txt
      touch "$venv/complete"
    fi
  ) 9>"$cache/venv.lock"
  mkdir -p build
  ln -sfn "$venv" build/venv
  export PATH=$venv/bin:$PATH
}
