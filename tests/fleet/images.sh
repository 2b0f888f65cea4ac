#!/usr/bin/env bash
# Builds the images that the fleet tests run, with no registry. It needs a mount namespace of its own.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=tests/fleet/state.sh
. tests/fleet/state.sh

release=0.1.0
release_commit=4bad56a

[[ $(readlink /proc/self/ns/mnt) != "$(readlink "/proc/$PPID/ns/mnt")" ]] || { echo "run make fleet-images" >&2 && exit 2; }
# buildah leaves files in each of these.
mount -t tmpfs tmpfs /var/lib
servers=$(</etc/resolv.conf)
mount -t tmpfs tmpfs /run
mkdir -p /run/etc/{upper,work}
mount -t overlay -o lowerdir=/etc,upperdir=/run/etc/upper,workdir=/run/etc/work overlay /etc
# It may have been a link into /run.
rm -f /etc/resolv.conf
echo "$servers" >/etc/resolv.conf

scratch=$(mktemp -d)
trap 'rm -rf --one-file-system "$scratch"' EXIT

exists() { buildah inspect --type image "localhost/$1" >/dev/null 2>&1; }

bootstrap() {
    debootstrap --variant=minbase bookworm "$scratch/root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
    rm "$scratch"/root/var/cache/apt/archives/*.deb
    local container
    container=$(buildah from scratch)
    buildah add --quiet "$container" "$scratch/root" /
    buildah commit --quiet --rm "$container" localhost/debootstrap
}

build_bases() {
    local file base
    mkdir "$scratch/machine" "$scratch/programs"
    for file in /usr/local/share/ca-certificates /etc/pip.conf; do
        if [[ -e $file ]]; then cp --recursive --parents "$file" "$scratch/machine"; fi
    done
    cp "$(command -v micromamba)" "$(command -v catatonit)" "$scratch/programs"
    for base in debian rust micromamba postgres pause; do
        exists "$base" || buildah build --build-context "machine=$scratch/machine" --build-context "programs=$scratch/programs" \
            --build-context "toolchain=$(rustc --print sysroot)" --target "$base" --tag "localhost/$base" tests/fleet/bases
    done
}

# build SOURCES TAG STAGE...
build() {
    local stage
    for stage in "${@:3}"; do
        buildah build --build-arg RUST_IMAGE=localhost/rust --build-arg DEBIAN_IMAGE=localhost/debian \
            --build-arg MICROMAMBA_IMAGE=localhost/micromamba --file "$PWD/deploy/Dockerfile" \
            --target "$stage" --tag "localhost/kiln-$stage:$2" "$1"
    done
}

# The tests' client is the image's own binary.
copy_client() {
    local container
    container=$(buildah from "localhost/kiln-coordinator:$1")
    install -D "$(buildah mount "$container")/usr/local/bin/kiln" "$KILN_FLEET_DIR/clients/$1/kiln"
    buildah rm "$container" >/dev/null
}

# An interrupted build leaves its containers.
buildah rm --all >/dev/null
exists debootstrap || bootstrap
build_bases
# With a tag, the stages `build` and `minio` outlast the pruning, and serve as the next run's cache.
build . new build minio coordinator worker s3
[[ -d $KILN_FLEET_DIR/releases/$release ]] ||
    git archive --prefix "releases/$release/" "$release_commit" | tar -x -C "$KILN_FLEET_DIR"
# The release's own Dockerfile takes no base images.
exists "kiln-worker:$release" || build "$KILN_FLEET_DIR/releases/$release" "$release" coordinator worker
copy_client new
copy_client "$release"
buildah rmi --prune >/dev/null
