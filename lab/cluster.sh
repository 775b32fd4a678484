#!/bin/bash
# A real Kubernetes for tests, which changes nothing else on the machine. Needs root and micromamba.
#
#   cluster.sh up api            etcd, API server and controller manager, on a loopback port
#   cluster.sh up node           also a node that runs pods, and a registry, in a private network
#   cluster.sh hold api|node     up until a line or the end of standard input arrives, then down
#   cluster.sh exec COMMAND...   run a command inside, with kubectl and helm pointed at the lab
#   cluster.sh image [CRIU]      build Hotseat's image from src/, load it and print its name;
#                                given that program, the image for memorySnapshots
#   cluster.sh stop-api [SIGNAL] kill the API server, until start-api; the same for -registry
#   cluster.sh down              stop everything and delete the state; the logs stay
#   cluster.sh check api|node    say why this machine cannot run it, if it cannot
#   cluster.sh fetch api|node    only fill the cache
#
# HOTSEAT_LAB_DIR is this lab's folder (default: .cache/lab in the project). Labs in different
# folders can be up at once, and share HOTSEAT_LAB_CACHE (default: ~/.cache/hotseat-lab).
set -euo pipefail
shopt -s inherit_errexit

SELF=$(readlink -f "$0")
PROJECT=${SELF%/*/*}
LAB=$(readlink -m "${HOTSEAT_LAB_DIR:-$PROJECT/.cache/lab}")
CACHE=$(readlink -m "${HOTSEAT_LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hotseat-lab}")
STATE=$LAB/state LOGS=$LAB/logs
NODE=lab NODE_IP=10.88.0.1 POD_CIDR=10.88.0.0/16 SERVICE_CIDR=10.96.0.0/16 API_SERVICE_IP=10.96.0.1
REGISTRY=$NODE_IP:5000

die() { echo "lab: $*" >&2; exit 1; }

for part in downloads images credentials isolation control_plane node; do
  source "$PROJECT/lab/$part.sh"
done

export KUBECONFIG=$STATE/admin.kubeconfig KUBECACHEDIR=$STATE/kubecache
export HELM_{CACHE,CONFIG,DATA}_HOME="$STATE/helm"
export PATH=$KUBERNETES/bin:$TOOLS/wrappers:$TOOLS/usr/bin:$PATH:/usr/sbin:/sbin

check() {
  [[ $1 =~ ^(api|node)$ ]] || die "the mode is api or node, not '$1'"
  [ "$(uname -sm)" = "Linux x86_64" ] || die "needs Linux on x86-64"
  [ "$(id -u)" = 0 ] || die "needs root"
  command -v apt-get >/dev/null || die "needs Debian's apt-get"
  [ -e "$KUBERNETES.done" ] || command -v micromamba >/dev/null ||
    die "needs micromamba, to fetch Kubernetes"
  unshare --net --mount --pid --fork true 2>/dev/null || die "needs the right to make namespaces"
  [ "$1" = api ] || [ -d /sys/fs/cgroup/memory ] || die "the node needs cgroup v1"
}

fetch() {
  check "$1"
  install_host_packages
  cached "$KUBERNETES" fetch_kubernetes
  cached "$ETCD" fetch_etcd
  if [ "$1" = node ]; then
    cached "$TOOLS" fetch_tools
    fetch_images
  fi
}

holder_pid() {
  local pid
  pid=$(cat "$STATE/holder" 2>/dev/null) && grep -qsFz "$LAB" "/proc/$pid/cmdline" && echo "$pid"
}

init_pid() { local pid; pid=$(holder_pid) && pgrep -P "$pid"; }

up() {
  local pid
  ! holder_pid >/dev/null || die "already up in $LAB: run down first"
  fetch "$1"
  down
  rm -rf "$LOGS"
  mkdir -p "$LOGS"
  mkdir -m 700 "$STATE"
  echo "$1" >"$STATE/mode"
  # Of the caller's variables, such as proxy settings, only these three reach the cluster.
  env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME="$STATE" \
    GOMAXPROCS="${GOMAXPROCS:-}" GOGC="${GOGC:-}" \
    ETCD_UNSAFE_NO_FSYNC="${ETCD_UNSAFE_NO_FSYNC:-false}" \
    HOTSEAT_LAB_DIR="$LAB" HOTSEAT_LAB_CACHE="$CACHE" \
    setsid "$SELF" _isolate "$1" "$LAB" </dev/null >"$LOGS/boot.log" 2>&1 &
  pid=$!
  echo $pid >"$STATE/holder"
  until [ -e "$STATE/ready" ]; do
    kill -0 $pid 2>/dev/null || { cat "$LOGS/boot.log" >&2; down; die "did not start"; }
    sleep 0.05
  done
  init_pid >"$STATE/init"
  cat "$LOGS/boot.log" >&2
}

down() {
  local pid
  if pid=$(init_pid); then
    kill -KILL "$pid"
    while holder_pid >/dev/null; do sleep 0.05; done
  fi
  remove_cgroups
  rm -rf --one-file-system "$STATE"
}

hold() {
  ! holder_pid >/dev/null || die "already up in $LAB: run down first"
  trap down EXIT
  trap '' PIPE
  up "$1"
  echo ready
  read -r _ || true
}

inside() {
  local pid
  pid=$(init_pid) || die "not up in $LAB"
  exec env -u http_proxy -u https_proxy -u all_proxy -u HTTP_PROXY -u HTTPS_PROXY -u ALL_PROXY \
    nsenter --target "$pid" --net --mount --pid --uts --wdns="$PWD" "$@"
}

# The lab's PID 1: when it dies, the kernel ends every process inside.
init() {
  [ $$ = 1 ] || die "_init is internal"
  if [ "$1" = node ]; then start_node; else start_api_alone; fi
  touch "$STATE/ready"
  while :; do sleep 3600 & wait $! || true; done
}

case ${1:-} in
  up | hold | check | fetch) "$1" "${2:-node}" ;;
  down) down ;;
  exec) shift; inside "$@" ;;
  image) inside "$SELF" _image "${2:-}" ;;
  stop-api | stop-registry) stop "${1#stop-}" "${2:-KILL}" ;;
  start-api) resume api kubectl get --raw /readyz ;;
  start-registry) resume registry curl --silent --fail "http://$REGISTRY/v2/" ;;
  _isolate) enter_namespaces "$2" "$SELF" _init "$2" "$LAB" ;;
  _init) init "$2" ;;
  _image) load_hotseat_image "$2" ;;
  *) sed -n '2,/^set /s/^# \?//p' "$SELF" >&2; exit 2 ;;
esac
