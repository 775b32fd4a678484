# A certificate authority, and a token with a kubeconfig for each part of the cluster.

# certificate NAME SUBJECT [OPTION...]
certificate() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj "$2" \
    -keyout "$STATE/$1.key" -out "$STATE/$1.crt" "${@:3}" 2>/dev/null
}

signed_certificate() {
  certificate "$@" -CA "$STATE/ca.crt" -CAkey "$STATE/ca.key" -addext basicConstraints=CA:FALSE
}

# user NAME USER [GROUP]
user() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,$2,$2${3:+,$3}" >>"$STATE/tokens.csv"
  echo "$token" >"$STATE/$1.token"
  cat >"$STATE/$1.kubeconfig" <<END
apiVersion: v1
kind: Config
current-context: lab
clusters:
  - name: lab
    cluster: {server: "$(<"$STATE/server")", certificate-authority: "$STATE/ca.crt"}
users: [{name: $1, user: {token: "$token"}}]
contexts: [{name: lab, context: {cluster: lab, user: $1}}]
END
}

# write_credentials API_PORT
write_credentials() {
  echo "https://127.0.0.1:$1" >"$STATE/server"
  certificate ca /CN=lab-ca -addext keyUsage=critical,keyCertSign
  signed_certificate server /CN=lab \
    -addext "subjectAltName=IP:127.0.0.1,IP:$NODE_IP,IP:$API_SERVICE_IP,DNS:localhost"
  signed_certificate kubelet-client /O=system:masters/CN=apiserver
  openssl ecparam -name prime256v1 -genkey -noout -out "$STATE/service-accounts.key"
  user admin admin system:masters
  user controller-manager system:kube-controller-manager
  user scheduler system:kube-scheduler
  user proxy system:kube-proxy
  user kubelet "system:node:$NODE" system:nodes
}
