# The node can pull nothing, so its images are put together from this machine's files.
# Hotseat's has what deploy/Dockerfile gives, with Debian's python3 and BusyBox as its base.

image_inputs() {
  cat "$PROJECT"/{lab/images.sh,pyproject.toml,constraints.txt}
  /usr/bin/python3 -VV
}

site_packages() { /usr/bin/python3 -c 'import site; print(site.getsitepackages()[0])'; }

base_images() { echo "$CACHE/images-$(image_inputs | digest)"; }

# add_blob LAYOUT TYPE FILE: moves the file into an OCI layout, and prints its descriptor.
add_blob() {
  local sum
  sum=$(sha256sum <"$3" | cut -d' ' -f1)
  printf '{"mediaType": "application/vnd.oci.image.%s", "digest": "sha256:%s", "size": %d}' \
    "$2" "$sum" "$(stat -c %s "$3")"
  mkdir -p "$1/blobs/sha256"
  mv "$3" "$1/blobs/sha256/$sum"
}

# add_layer LAYOUT ROOT: the same for a folder.
add_layer() {
  tar -C "$2" --owner 0 --group 0 --mode go+rX --xattrs --xattrs-include security.capability \
    -cf "$2.tar" .
  rm -rf "$2"
  add_blob "$1" layer.v1.tar "$2.tar"
}

# describe_image LAYOUT NAME CONFIG LAYER...
describe_image() {
  local layout=$1 IFS=, sums config manifest
  sums=$(echo "${*:4}" | grep -o '"sha256:[0-9a-f]*"' | paste -sd,)
  echo "{\"architecture\": \"amd64\", \"os\": \"linux\", \"config\": $3,
    \"rootfs\": {\"type\": \"layers\", \"diff_ids\": [$sums]}}" >"$layout/next"
  config=$(add_blob "$layout" config.v1+json "$layout/next")
  echo "{\"schemaVersion\": 2, \"config\": $config, \"layers\": [${*:4}]}" >"$layout/next"
  manifest=$(add_blob "$layout" manifest.v1+json "$layout/next")
  echo "{\"schemaVersion\": 2, \"manifests\": [${manifest%\}},
    \"annotations\": {\"io.containerd.image.name\": \"$2\"}}]}" >"$layout/index.json"
  echo '{"imageLayoutVersion": "1.0.0"}' >"$layout/oci-layout"
}

# compile ROOT FOLDER: pods cannot write bytecode, and would compile at each start.
compile() {
  /usr/bin/python3 -m compileall -q -j 0 --invalidation-mode unchecked-hash -s "$1" -p / "$1$2"
}

copy_shell() {
  local name
  mkdir -p "$1"/{bin,etc}
  mkdir -m 1777 "$1/tmp"
  cp "$(PATH=$TOOLS/bin:$TOOLS/usr/bin command -v busybox)" "$1/bin/"
  for name in $("$1/bin/busybox" --list); do
    [ -e "$1/bin/$name" ] || ln -s busybox "$1/bin/$name"
  done
  printf '%s\n' root:x:0:0::/:/bin/sh hotseat:x:65532:65532::/tmp:/bin/sh >"$1/etc/passwd"
}

copy_python() {
  local library
  library=usr/lib/$(basename "$(readlink -f /usr/bin/python3)")
  mkdir -p "$1"/usr/{bin,local/bin}
  cp -L /usr/bin/python3 "$1/usr/bin/"
  ln -s /usr/bin/python3 "$1/usr/local/bin/python3"
  ln -s /usr/bin/python3 "$1/usr/local/bin/python"
  tar -C / -c --exclude test --exclude 'config-3*' --exclude sitecustomize.py "$library" |
    tar -C "$1" -x
  cp -L --parents /etc/ssl/certs/ca-certificates.crt "$1"
  cp -r --parents /usr/lib/locale/C.utf8 "$1"
}

install_dependencies() {
  /usr/bin/python3 -c 'import sys, tomllib
project = tomllib.load(sys.stdin.buffer)["project"]
print(*project["dependencies"], *project["optional-dependencies"]["traces"], sep="\n")' \
    <"$PROJECT/pyproject.toml" >"$1.requirements"
  /usr/bin/python3 -m pip install --quiet --no-compile --root-user-action ignore \
    --no-warn-conflicts --target "$1$(site_packages)" \
    --constraint "$PROJECT/constraints.txt" --requirement "$1.requirements"
  compile "$1" "$(site_packages)"
}

copy_shared_libraries() {
  find "$1" -type f \( -name '*.so' -o -name python3 \) -exec ldd {} + |
    grep -oP '\s\K/(usr/)?lib\S+(?= \(0x)' | sort -u | xargs cp -L --parents --target-directory "$1"
}

build_base_images() {
  local root=$1/root layer
  copy_shell "$root"
  layer=$(add_layer "$1/pause" "$root")
  describe_image "$1/pause" lab.local/pause:1 \
    '{"Entrypoint": ["/bin/sleep", "inf"], "User": "65535:65535"}' "$layer"

  copy_shell "$root"
  copy_python "$root"
  install_dependencies "$root"
  copy_shared_libraries "$root"
  layer=$(add_layer "$1/base" "$root")
  describe_image "$1/base" lab.local/base:1 '{}' "$layer"
  echo "$layer" >"$1/base-layer"
}

fetch_images() { cached "$(base_images)" build_base_images; }

load_image() { tar -C "$1" -c oci-layout index.json blobs | ctr -n k8s.io images import - >&2; }

load_base_images() {
  local images
  images=$(base_images)
  load_image "$images/pause"
  load_image "$images/base"
  cp "$images/base-layer" "$STATE/"
}

# As deploy/memory.Dockerfile. The attribute is what `setcap cap_checkpoint_restore,cap_setpcap=ep` sets.
add_criu() {
  install "$2" "$1/usr/local/bin/criu"
  ldd "$2" | grep -oP '\s\K/(usr/)?lib\S+(?= \(0x)' | xargs cp -L --parents --target-directory "$1"
  /usr/bin/python3 -c 'import os, struct, sys
os.setxattr(sys.argv[1], "security.capability", struct.pack("<5I", 0x2000001, 1 << 8, 0, 1 << 8, 0))' \
    "$1/usr/local/bin/criu"
}

# Only the top layer is made here: containerd has the base since the node started.
load_hotseat_image() {
  local work root package name layer
  work=$(mktemp -d -p "$STATE")
  root=$work/root package=$(site_packages)/hotseat
  mkdir -p "$root$package" "$root/usr/local/bin"
  tar -C "$PROJECT/src/hotseat" -c --exclude __pycache__ . | tar -C "$root$package" -x
  printf '#!/usr/local/bin/python\nfrom hotseat.cli.main import main\nmain()\n' |
    install /dev/stdin "$root/usr/local/bin/hotseat"
  [ -z "$1" ] || add_criu "$root" "$1"
  name=lab.local/hotseat:$(tar -C "$root" -c --sort name --mtime @0 . | digest)
  if [ -z "$(ctr -n k8s.io images list --quiet "name==$name")" ]; then
    compile "$root" "$package"
    layer=$(add_layer "$work" "$root")
    describe_image "$work" "$name" '{"Entrypoint": ["hotseat"], "User": "65532:65532",
      "Env": ["PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8", "PYTHONUNBUFFERED=1"]}' \
      "$(<"$STATE/base-layer")" "$layer"
    load_image "$work"
  fi
  rm -rf "$work"
  echo "$name"
}
