# etcd, the API server and the controller manager.

# start NAME COMMAND...
start() { { "${@:2}" || true; echo "$1" >>"$STATE/exited"; } >"$LOGS/$1.log" 2>&1 & }

# await WHAT COMMAND...
await() {
  local deadline=$((SECONDS + 120))
  until "${@:2}" >/dev/null 2>&1; do
    [ ! -e "$STATE/exited" ] || die "$(<"$STATE/exited") exited; see $LOGS"
    ((SECONDS < deadline)) || die "timed out waiting for $1; see $LOGS"
    sleep 0.2
  done
  printf '%3d s  %s\n' $SECONDS "$1"
}

api() {
  curl --silent --fail --max-time 5 --noproxy '*' --cacert "$STATE/ca.crt" \
    --header "Authorization: Bearer $(<"$STATE/admin.token")" "$(<"$STATE/server")$1"
}

# Below the ports that the kernel gives to outgoing connections, so it stays free across stop-api.
free_port() {
  local port
  for _ in {1..100}; do
    port=$((10000 + SRANDOM % 10000))
    [ -n "$(ss -Htan "sport = :$port")" ] || { echo $port; return; }
  done
  die "found no free port"
}

# stoppable NAME COMMAND...
stoppable() {
  while :; do
    "${@:2}" &
    echo $! >"$STATE/$1.pid"
    wait $! || true
    rm "$STATE/$1.pid"
    [ -e "$STATE/$1.stopped" ] || return 0
    while [ -e "$STATE/$1.stopped" ]; do sleep 0.1; done
  done
}

# stop NAME SIGNAL
stop() {
  touch "$STATE/$1.stopped"
  [ ! -e "$STATE/$1.pid" ] || "$SELF" exec kill "-$2" "$(<"$STATE/$1.pid")"
  await "the end of $1" test ! -e "$STATE/$1.pid" >/dev/null
}

# resume NAME COMMAND...: until the command succeeds inside.
resume() {
  rm -f "$STATE/$1.stopped"
  await "$1" "$SELF" exec "${@:2}" >/dev/null
}

# start_api PORT OPTION...
start_api() {
  write_credentials "$1"
  # etcd has no authentication here, so it listens on sockets in the private state folder, which
  # it names as if they were host:port.
  cd "$STATE"
  start etcd "$ETCD/usr/bin/etcd" --data-dir etcd --listen-peer-urls unix://peers:0 \
    --listen-client-urls unix://clients:0 --advertise-client-urls unix://clients:0
  await etcd test -S clients:0
  start kube-apiserver stoppable api kube-apiserver --secure-port "$@" \
    --etcd-servers unix://clients:0 --tls-cert-file server.crt --tls-private-key-file server.key \
    --token-auth-file tokens.csv --authorization-mode Node,RBAC \
    --enable-admission-plugins OwnerReferencesPermissionEnforcement \
    --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file service-accounts.key \
    --service-account-signing-key-file service-accounts.key \
    --shutdown-watch-termination-grace-period 2s \
    --service-cluster-ip-range "$SERVICE_CIDR"
  await "the API server" api /readyz
  start kube-controller-manager kube-controller-manager --leader-elect=false --secure-port 0 \
    --kubeconfig controller-manager.kubeconfig --use-service-account-credentials \
    --service-account-private-key-file service-accounts.key --root-ca-file ca.crt \
    --flex-volume-plugin-dir "$STATE/flexvolume" --kube-api-qps 200 --kube-api-burst 400
}

await_controller_manager() {
  await "the default service account" api /api/v1/namespaces/default/serviceaccounts/default
  await "the root certificate" api /api/v1/namespaces/default/configmaps/kube-root-ca.crt
}

start_api_alone() {
  start_api "$(free_port)" --bind-address 127.0.0.1 --advertise-address 127.0.0.1 \
    --endpoint-reconciler-type none
  await_controller_manager
}
