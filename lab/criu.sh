#!/bin/bash
# Builds CRIU from Debian unstable's source package, once, and prints the program's path.
# Needs root. Debian 12's 3.17 and Debian 13's 4.1 cannot dump a TCP server on Linux 6.16 or later.
set -euo pipefail
shopt -s inherit_errexit

CACHE=$(readlink -m "${HOTSEAT_LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hotseat-lab}")
PACKAGES=(gcc make pkg-config xz-utils libc6-dev libprotobuf-dev libprotobuf-c-dev protobuf-compiler
  protobuf-c-compiler libnet1-dev libnl-3-dev libcap-dev uuid-dev)

die() { echo "criu: $*" >&2; exit 1; }

source "$(dirname "$(readlink -f "$0")")/downloads.sh"

install_build_packages() {
  local package missing=()
  for package in "${PACKAGES[@]}"; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>&1) = installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  [ "$(id -u)" = 0 ] || die "needs root, to install ${missing[*]}"
  flock "$CACHE/apt.lock" sh -c 'apt-get -qq update &&
    apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends "$@"' - "${missing[@]}"
}

build() {
  local mirror work=$1/work keys=/usr/share/keyrings/debian-archive-keyring.gpg
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -E '/debian/?$') ||
    die "apt has no Debian mirror among its sources"
  mkdir -p "$work"/{lists/partial,source}
  cd "$work"
  echo "deb-src [signed-by=$keys] ${mirror%%$'\n'*} sid main" >sources.list
  cat >conf <<END
Dir::Etc::SourceList "$work/sources.list"; Dir::Etc::SourceParts "-";
Dir::State::Lists "$work/lists"; Dir::Cache "$work"; APT::Sandbox::User "root";
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
END
  apt-get -qq -c conf update
  apt-get -qq -c conf source --tar-only --download-only criu
  tar -C source --strip-components 1 -xf criu_*.orig.tar.*z
  make -s -C source -j "$(nproc)" criu
  install -s source/criu/criu "$1/criu"
  cd /
  rm -rf "$work"
}

command -v apt-get >/dev/null || die "needs Debian's apt-get"
mkdir -p "$CACHE"
install_build_packages >&2
cached "$CACHE/criu" build
echo "$CACHE/criu/criu"
