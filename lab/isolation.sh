# The namespaces and cgroups that keep a lab from the rest of the machine.

# enter_namespaces MODE COMMAND...: without a node there is nothing to hide, and on the machine's
# own loopback no relay stands between a benchmark and the API server.
enter_namespaces() {
  local private=()
  if [ "$1" = node ]; then
    join_cgroups
    private=(--net --uts --ipc --cgroup)
  fi
  exec unshare "${private[@]}" --mount --pid --fork --kill-child --mount-proc \
    --propagation private "${@:2}"
}

# A subtree of each hierarchy, below the caller's own cgroup so that its limits still hold.
join_cgroups() {
  local name path folder file
  while IFS=: read -r _ name path; do
    name=${name#name=}
    [ -d "/sys/fs/cgroup/${name:=unified}" ] || continue
    echo "/sys/fs/cgroup/$name${path%/}/hotseat-lab-$(echo "$LAB" | digest)"
  done </proc/self/cgroup >"$STATE/cgroups"
  while read -r folder; do
    mkdir -p "$folder"
    for file in cpuset.cpus cpuset.mems; do
      [ ! -f "$folder/$file" ] || cat "$folder/../$file" >"$folder/$file"
    done
    echo $$ >"$folder/cgroup.procs"
  done <"$STATE/cgroups"
}

remove_cgroups() {
  local folder
  [ -f "$STATE/cgroups" ] || return 0
  while read -r folder; do
    for _ in {1..100}; do
      [ -d "$folder" ] || break
      find "$folder" -depth -type d -delete 2>/dev/null || sleep 0.1
    done
    [ ! -d "$folder" ] || die "cannot remove $folder"
  done <"$STATE/cgroups"
}

protect_sysctls() {
  local setting
  mount --bind /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net # belongs to the lab's network, so it stays writable
  mount -o remount,bind,ro /proc/sys
  # The kubelet exits unless these have its values, so it is shown plain files that do.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    echo "${setting#*=}" >"/run/sysctl.${setting##*/}"
    mount --bind "/run/sysctl.${setting##*/}" "/proc/sys/${setting%=*}"
  done
}

mount_own_cgroups() {
  local name
  umount -R /sys # covering it is not enough: runc and cAdvisor look for cgroups in mountinfo
  mount -t sysfs sysfs /sys
  mount -o remount,bind,ro /sys
  mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
  for name in $(cut -d: -f2 /proc/self/cgroup); do
    mkdir "/sys/fs/cgroup/${name#name=}"
    mount -t cgroup -o "${name/#name=/none,name=}" cgroup "/sys/fs/cgroup/${name#name=}"
  done
}

isolate_node() {
  hostname "$NODE"
  mount -n -t tmpfs tmpfs /run
  protect_sysctls
  mount_own_cgroups
  # containerd, CNI and the kubelet have fixed paths under these.
  mkdir -p "$STATE/var/lib" "$STATE/var/log"
  mount --bind "$STATE/var/lib" /var/lib
  mount --bind "$STATE/var/log" /var/log
  mount --make-rshared / # among the lab's mounts only: unshare has cut the tie to the machine's
}
