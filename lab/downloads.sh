# The programs that a lab runs, fetched once into the cache that all labs share.

KUBERNETES_VERSION=1.34.3
KUBERNETES=$CACHE/kubernetes-$KUBERNETES_VERSION
ETCD=$CACHE/etcd-trixie
NODE_PACKAGES=(containerd runc containernetworking-plugins busybox-static docker-registry iptables
  libip4tc2 libip6tc2 libxtables12 libnetfilter-conntrack3 libnfnetlink0 libnftnl11)

digest() { sha256sum | cut -c1-12; }

TOOLS=$CACHE/tools-$(echo "${NODE_PACKAGES[*]}" | digest)

# cached FOLDER COMMAND...: have the command fill the folder, unless one has finished doing so.
cached() {
  local folder=$1
  shift
  [ ! -e "$folder.done" ] || return 0
  mkdir -p "${folder%/*}"
  (
    flock 9
    [ ! -e "$folder.done" ] || exit 0
    echo "lab: preparing $folder" >&2
    rm -rf "$folder"
    "$@" "$folder" >&2 9>&-
    touch "$folder.done"
  ) 9>"$folder.lock"
}

install_host_packages() {
  local pair missing=()
  for pair in ip=iproute2 curl=curl openssl=openssl pgrep=procps /usr/bin/pip3=python3-pip; do
    command -v "${pair%=*}" >/dev/null || missing+=("${pair#*=}")
  done
  ((${#missing[@]})) || return 0
  mkdir -p "$CACHE"
  flock "$CACHE/apt.lock" sh -c \
    'apt-get -qq update && apt-get -qq install --no-install-recommends "$@"' - "${missing[@]}" >&2
}

fetch_kubernetes() {
  micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge \
    kubernetes-{server,node,client}=$KUBERNETES_VERSION kubernetes-helm
}

# unpack_packages FOLDER SOURCE PACKAGE...: unpacked, not installed, so no service starts.
# An empty SOURCE means this machine's own sources.
unpack_packages() {
  local folder=$1 source=$2 apt=$1/apt package
  shift 2
  mkdir -p "$apt/lists/partial"
  cat >"$apt/conf" <<END
Dir::State::Lists "$apt/lists"; Dir::Cache "$apt"; APT::Sandbox::User "root";
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
END
  if [ -n "$source" ]; then
    echo "$source" >"$apt/sources.list"
    echo "Dir::Etc::SourceList \"$apt/sources.list\"; Dir::Etc::SourceParts \"-\";" >>"$apt/conf"
  fi
  (cd "$apt" && apt-get -qq -c conf update && apt-get -qq -c conf download "$@")
  for package in "$apt"/*.deb; do dpkg --extract "$package" "$folder"; done
  rm -rf "$apt"
}

# Debian 13 has etcd 3.5. With the 3.4 of conda-forge, a watch without a resourceVersion fails.
fetch_etcd() {
  local mirror keys=/usr/share/keyrings/debian-archive-keyring.gpg
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -E '/debian/?$') ||
    die "apt has no Debian mirror among its sources"
  unpack_packages "$1" "deb [signed-by=$keys] ${mirror%%$'\n'*} trixie main" etcd-server
}

fetch_tools() {
  local name libraries=$1/usr/lib/x86_64-linux-gnu
  unpack_packages "$1" "" "${NODE_PACKAGES[@]}"
  ln -sf ../sbin/runc "$1/usr/bin/runc"
  mkdir "$1/wrappers"
  for name in ip{,6}tables{,-save,-restore}; do
    cat >"$1/wrappers/$name" <<END
#!/bin/sh
export LD_LIBRARY_PATH="$libraries" XTABLES_LIBDIR="$libraries/xtables"
exec "$1/usr/sbin/xtables-nft-multi" $name "\$@"
END
    chmod +x "$1/wrappers/$name"
  done
}
