# What runs pods: a bridge, containerd, the kubelet, the scheduler and kube-proxy; and a registry.

write_node_configuration() {
  mkdir -p "$STATE/cni"
  cat >"$STATE/cni/10-lab.conflist" <<END
{"cniVersion": "1.0.0", "name": "lab", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isGateway": true, "ipMasq": false, "hairpinMode": true,
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "$POD_CIDR", "gateway": "$NODE_IP"}]],
           "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
  cat >"$STATE/containerd.toml" <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "lab.local/pause:1"
  restrict_oom_score_adj = true # root may lack CAP_SYS_RESOURCE
  disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "$TOOLS/usr/lib/cni"
  conf_dir = "$STATE/cni"
END
  cat >"$STATE/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {x509: {clientCAFile: "$STATE/ca.crt"}}
tlsCertFile: "$STATE/server.crt"
tlsPrivateKeyFile: "$STATE/server.key"
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
volumePluginDir: /var/lib/kubelet/volumeplugins
imageGCHighThresholdPercent: 100 # a collected image could not be pulled again
evictionHard: {memory.available: 100Mi}
END
  cat >"$STATE/registry.yaml" <<END
version: 0.1
log: {level: error}
storage: {filesystem: {rootdirectory: "$STATE/registry"}, delete: {enabled: true}}
http: {addr: "$REGISTRY"}
END
}

make_network() {
  ip link set lo up
  # Without an address of its own, a bridge takes that of whichever pod has the lowest.
  ip link add cni0 address 02:00:0a:58:00:01 type bridge
  ip address add "$NODE_IP/${POD_CIDR#*/}" dev cni0
  ip link set cni0 up
  ip route add "$SERVICE_CIDR" dev cni0 # there is no default route: nothing leaves the lab
}

node_ready() {
  local node
  node=$(api "/api/v1/nodes/$NODE") && [[ $node == *KubeletReady* && $node != *'"taints"'* ]]
}

proxy_ready() { [[ $(iptables-save -t nat) == *default/kubernetes:https* ]]; }

start_node() {
  isolate_node
  make_network
  write_node_configuration
  start registry stoppable registry docker-registry serve "$STATE/registry.yaml"
  start containerd containerd --config "$STATE/containerd.toml"
  await containerd test -S /run/containerd/containerd.sock
  load_base_images &
  local loading=$!
  start_api 6443 --advertise-address "$NODE_IP" --kubelet-preferred-address-types InternalIP \
    --kubelet-certificate-authority ca.crt \
    --kubelet-client-certificate kubelet-client.crt --kubelet-client-key kubelet-client.key
  wait $loading
  start kube-scheduler kube-scheduler --kubeconfig scheduler.kubeconfig --leader-elect=false \
    --secure-port 0
  start kubelet kubelet --config kubelet.yaml --kubeconfig kubelet.kubeconfig --node-ip "$NODE_IP"
  await "the node" node_ready
  # A conntrack size of 0 leaves the machine's own alone.
  start kube-proxy kube-proxy --kubeconfig proxy.kubeconfig --proxy-mode iptables \
    --cluster-cidr "$POD_CIDR" --oom-score-adj 0 --conntrack-max-per-core 0
  await_controller_manager
  await kube-proxy proxy_ready
  await "the registry" curl --silent --fail "http://$REGISTRY/v2/"
}
