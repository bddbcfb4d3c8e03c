# shellcheck shell=bash
# Installs what is missing, with apt. When nothing is, it needs neither root nor the network.
#
# A need reads "EVIDENCE PACKAGE". The evidence is a command, a header or a path, so that a library
# counts however it got here. "A|B" is whichever of the two this system has.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/troupe

# shellcheck disable=SC2034  # The scripts that source this file use them.
{
  program_needs=(
    "g++ g++"
    "cmake cmake"
    "ninja ninja-build"
    "pkg-config pkg-config"
    "ccache ccache"
    "update-ca-certificates|update-ca-trust ca-certificates"
    "caf/all.hpp libcaf-dev"
    "CLI/CLI.hpp libcli11-dev"
    "curl/curl.h libcurl4-openssl-dev"
    "hiredis/hiredis.h libhiredis-dev"
    "histedit.h libedit-dev"
    "nlohmann/json.hpp nlohmann-json3-dev"
    "openssl/evp.h libssl-dev"
    "pcre2.h libpcre2-dev"
    "png.h libpng-dev"
    "prometheus/registry.h prometheus-cpp-dev"
    "spdlog/spdlog.h libspdlog-dev"
    "turbojpeg.h libturbojpeg0-dev"
    "utf8proc.h libutf8proc-dev"
    "webp/decode.h libwebp-dev"
    "xxhash.h libxxhash-dev"
    "yaml-cpp/yaml.h libyaml-cpp-dev"
  )
  test_needs=(
    "catch2/catch_all.hpp|catch2/catch.hpp libcatch2-dev|catch2"
    "openssl openssl"
    "ps procps"
    "redis-server|valkey-server redis-server|valkey-server"
  )
  arm_needs=(
    "aarch64-linux-gnu-g++ g++-aarch64-linux-gnu"
    "cmake cmake"
    "ninja ninja-build"
    "ccache ccache"
    "fmt/core.h libfmt-dev"
    "qemu-aarch64 qemu-user"
  )
  package_needs=(
    "dh debhelper"
    "dpkg-buildpackage dpkg-dev"
  )
  fuzz_needs=(
    "clang++-22 clang-22"
    "/usr/lib/llvm-22/lib/clang/22/lib/linux/libclang_rt.fuzzer-$(uname -m).a libclang-rt-22-dev"
    "llvm-symbolizer-22|llvm-symbolizer llvm-22"
  )
  lint_needs=(
    "clang-format-19 clang-format-19"
    "clang-tidy-22 clang-tidy-22"
    "git git"
    "shellcheck shellcheck"
  )
}

say() { echo "troupe: $*" >&2; }

fail() {
  say "$@"
  exit 1
}

is_present() {
  local evidence path
  for evidence in ${1//|/ }; do
    case $evidence in
      /*) [[ -e $evidence ]] && return 0 ;;
      *.h | *.hpp)
        for path in /usr/{include,include/*-linux-gnu,local/include}/"$evidence"; do
          [[ -f $path ]] && return 0
        done
        ;;
      *) PATH=$PATH:/usr/sbin command -v "$evidence" >/dev/null && return 0 ;;
    esac
  done
  return 1
}

# Prints the packages of those needs that are not met.
missing_packages() {
  local need
  for need in "$@"; do
    is_present "${need% *}" || echo "${need#* }"
  done
}

apt_get() {
  local command=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=120 "$@")
  ((EUID == 0)) || command=(sudo "${command[@]}")
  "${command[@]}" >&2
}

# Readies apt, once, for installing what the arguments name.
prepare_apt() {
  command -v apt-get >/dev/null ||
    fail "this system has no apt; install its counterparts of these Debian packages: $*"
  ((EUID == 0)) || command -v sudo >/dev/null ||
    fail "there is no sudo here; have root install these packages: $*"
  if [[ -z ${apt_is_updated:-} ]]; then
    apt_get update || say "apt-get update failed; going on with the package lists as they are"
    apt_is_updated=yes
  fi
}

offered_version() {
  LC_ALL=C apt-cache policy "$1" | awk '$1 == "Candidate:" && $2 != "(none)" { print $2; exit }'
}

first_offered() {
  local package
  for package in ${1//|/ }; do
    if [[ -n $(offered_version "$package") ]]; then
      echo "$package"
      return
    fi
  done
  fail "this release has no package $1; install it by other means, or use a newer release"
}

install_packages() {
  local choices packages=()
  prepare_apt "$@"
  for choices in "$@"; do
    packages+=("$(first_offered "$choices")")
  done
  say "installing ${packages[*]}"
  apt_get install -y --no-install-recommends --no-remove "${packages[@]}" ||
    fail "apt could not install ${packages[*]}"
}

satisfy() {
  local missing
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]} == 0)) || install_packages "${missing[@]}"
}

# Ubuntu 22.04 has g++ 12, but not as its default.
provide_compiler() {
  if [[ -z ${CXX:-} ]] && (($(g++ -dumpversion | cut -d. -f1) < 12)); then
    satisfy "g++-12 g++-12"
    export CXX=g++-12
  fi
}

has_recent_boost() {
  grep -qsE '^#define BOOST_VERSION 1(08[1-9]|09[0-9]|[1-9][0-9]{2})00$' \
    /usr/{,local/}include/boost/version.hpp
}

# Prints a package of Boost 1.81 or later, if one installs without removing an older Boost.
boost_package() {
  local package
  for package in libboost-dev libboost1.81-dev; do
    if dpkg --compare-versions "$(offered_version "$package")" ge 1.81 &&
      apt-get install --simulate --no-remove "$package" &>/dev/null; then
      echo "$package"
      return
    fi
  done
}

download_boost() {
  local url=https://archives.boost.io/release/1.81.0/source/boost_1_81_0.tar.gz
  local sha256=205666dea9f6a7cfed87c7a6dfbeb52a2c1b9de55712c9c1a87735d7181452b6
  local work=$1.partial
  satisfy "curl curl"
  say "downloading Boost's headers into $1"
  mkdir -p "$work"
  curl --fail --location --output "$work/boost.tar.gz" "$url" ||
    fail "could not download $url; install Boost 1.81 or later under /usr/local"
  sha256sum --check --status <<<"$sha256  $work/boost.tar.gz" || fail "$url has the wrong checksum"
  tar -xzf "$work/boost.tar.gz" -C "$work" --strip-components=1 boost_1_81_0/boost
  rm "$work/boost.tar.gz"
  mv "$work" "$1"
}

provide_boost() {
  local own=$cache/boost-1.81 package
  has_recent_boost && return
  if [[ ! -d $own ]]; then
    prepare_apt "libboost-dev (1.81 or later)"
    package=$(boost_package)
    if [[ -n $package ]]; then
      install_packages "$package"
      return
    fi
    download_boost "$own"
  fi
  export CMAKE_INCLUDE_PATH=$own${CMAKE_INCLUDE_PATH:+:$CMAKE_INCLUDE_PATH}
}

# From its makers' source package on PyPI. cmake/xgrammar/CMakeLists.txt looks for it in the cache.
provide_xgrammar() {
  local name=xgrammar-0.2.8 work
  local url=https://files.pythonhosted.org/packages/03/0f
  url+=/29f521535729be740779c2c98b630ef6607cf28be9b669895dd2b821ff63/$name.tar.gz
  local sha256=8305646fd2b319d6c3003f51a1665e54cbbe9cba1fb636bc41d0b46434ccbb80
  [[ ! -d $cache/$name ]] || return 0
  satisfy "curl curl"
  say "downloading XGrammar's sources into $cache/$name"
  mkdir -p "$cache"
  work=$(mktemp -d "$cache/$name.XXXXXX")
  curl --fail --location --silent --show-error --retry 3 --output "$work/sources.tar.gz" "$url" ||
    fail "could not download $url; unpack it in $cache by other means"
  sha256sum --check --status <<<"$sha256  $work/sources.tar.gz" || fail "$url has the wrong checksum"
  tar -xzf "$work/sources.tar.gz" -C "$work" --no-same-owner \
    "$name"/{LICENSE,NOTICE,cpp,include,3rdparty/{picojson,dlpack/include}}
  # Another clone may have been faster.
  mv -T "$work/$name" "$cache/$name" || [[ -d $cache/$name ]]
  rm -r "$work"
}

# Meets the needs in the arguments, and the three that call for more than a package name.
provide_toolchain() {
  satisfy "$@"
  provide_compiler
  provide_boost
  provide_xgrammar
}

has_cuda_toolkit() {
  [[ ${TROUPE_CUDA:-ON} != OFF ]] || return 1
  is_present nvcc || [[ -x /usr/local/cuda/bin/nvcc || -n ${CUDAToolkit_ROOT:-} ]]
}

# Boost.Context's package has to be of the same version as the system's Boost headers, if any.
boost_context_package() {
  local version
  version=$(sed -n 's/^#define BOOST_LIB_VERSION "\(.*\)_\(.*\)"/\1.\2/p' \
    /usr/include/boost/version.hpp 2>/dev/null || true)
  echo "libboost-context$version-dev"
}

has_boost_context() {
  [[ $("${CXX:-g++}" -print-file-name=libboost_context.so) == /* ]] ||
    [[ -f /usr/local/lib/libboost_context.so ]]
}

# The CUDA emulator's need. All else is tested without it, so a failure stops nothing.
provide_emulator() {
  has_cuda_toolkit || return 0
  has_boost_context && return
  (install_packages "$(boost_context_package)") ||
    say "without Boost.Context, the CUDA emulator and its tests are left out"
}
