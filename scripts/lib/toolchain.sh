# shellcheck shell=bash
# The needs that call for more than a package's name.
# shellcheck source=scripts/lib/packages.sh
source scripts/lib/packages.sh

cache=${XDG_CACHE_HOME:-$HOME/.cache}/troupe

# unpack_sources NAME URL SHA256 MEMBER...: into $cache/NAME, without the archive's top folder.
unpack_sources() {
  local folder=$cache/$1 url=$2 work
  [[ ! -d $folder ]] || return 0
  satisfy "curl curl"
  say "downloading $url into $folder"
  mkdir -p "$cache"
  work=$(mktemp -d "$folder.XXXXXX")
  curl --fail --location --silent --show-error --retry 3 --output "$work/sources.tar.gz" "$url" ||
    fail "could not download $url; unpack it as $folder by other means"
  sha256sum --check --status <<<"$3  $work/sources.tar.gz" || fail "$url has the wrong checksum"
  mkdir "$work/sources"
  tar -xzf "$work/sources.tar.gz" -C "$work/sources" --no-same-owner --strip-components=1 "${@:4}"
  # Another clone may have been faster.
  mv -T "$work/sources" "$folder" || [[ -d $folder ]]
  rm -r "$work"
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
    unpack_sources boost-1.81 https://archives.boost.io/release/1.81.0/source/boost_1_81_0.tar.gz \
      205666dea9f6a7cfed87c7a6dfbeb52a2c1b9de55712c9c1a87735d7181452b6 boost_1_81_0/boost
  fi
  export CMAKE_INCLUDE_PATH=$own${CMAKE_INCLUDE_PATH:+:$CMAKE_INCLUDE_PATH}
}

# From its makers' source package on PyPI. cmake/xgrammar/CMakeLists.txt looks for it in the cache.
provide_xgrammar() {
  local name=xgrammar-0.2.8 url=https://files.pythonhosted.org/packages/03/0f
  url+=/29f521535729be740779c2c98b630ef6607cf28be9b669895dd2b821ff63/$name.tar.gz
  unpack_sources $name $url 8305646fd2b319d6c3003f51a1665e54cbbe9cba1fb636bc41d0b46434ccbb80 \
    $name/{LICENSE,NOTICE,cpp,include,3rdparty/{picojson,dlpack/include}}
}

# For cmake/sanitized_caf.cmake.
provide_caf_sources() {
  local url=https://deb.debian.org/debian/pool/main/a/actor-framework
  unpack_sources caf-0.17.6 $url/actor-framework_0.17.6.orig.tar.gz \
    e2bf5bd243f08bb7d8adde197cfe3e6d71314ed3378fe0692f8932f4c3b3928c \
    actor-framework-0.17.6/{LICENSE,libcaf_core/src}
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
