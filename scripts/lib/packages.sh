# shellcheck shell=bash
# Installs what is missing, with apt. When nothing is, it needs neither root nor the network.
#
# A need reads "EVIDENCE PACKAGE". The evidence is a command, a header or a path, so that a library
# counts however it got here. "A|B" is whichever of the two this system has.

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
