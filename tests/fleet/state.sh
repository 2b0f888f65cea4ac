# shellcheck shell=bash
# Source this from the repository's root, to keep buildah's images and caches in the tests' own folder.
KILN_FLEET_DIR=$(realpath --canonicalize-missing "${KILN_FLEET_DIR:-target/fleet}")
export KILN_FLEET_DIR CONTAINERS_STORAGE_CONF=$KILN_FLEET_DIR/storage.conf TMPDIR=$KILN_FLEET_DIR/tmp
export BUILDAH_FORMAT=docker BUILDAH_ISOLATION=chroot BUILDAH_LAYERS=true
mkdir -p "$TMPDIR"
cat >"$CONTAINERS_STORAGE_CONF" <<EOF
[storage]
driver = "overlay"
graphroot = "$KILN_FLEET_DIR/storage"
runroot = "/run/containers"
EOF
