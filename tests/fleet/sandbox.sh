#!/usr/bin/env bash
# Runs a command where Docker and Kubernetes can change nothing of the machine's: in namespaces of every kind but
# the user's, and in cgroups beneath the caller's. Whatever the command starts ends with it.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=tests/fleet/state.sh
. tests/fleet/state.sh
run=$KILN_FLEET_DIR/run

# Prints the folder of this process's cgroup in each hierarchy.
own_cgroups() {
    local controllers path
    while IFS=: read -r _ controllers path; do
        if [[ -n $controllers ]]; then echo "/sys/fs/cgroup/${controllers#name=}$path"; fi
    done </proc/self/cgroup
}

join_cgroups() {
    local group file
    for group in "${groups[@]}"; do
        mkdir "$group"
        for file in cpuset.cpus cpuset.mems; do
            if [[ -e $group/$file ]]; then cat "$group/../$file" >"$group/$file"; fi
        done
        echo "$BASHPID" >"$group/cgroup.procs"
    done
}

clean_up() {
    # A cgroup stays busy for a moment after its last process.
    for _ in {1..50}; do
        find "${groups[@]}" -depth -type d -delete 2>/dev/null && break
        sleep 0.1
    done
    rm -rf --one-file-system "${run:?}/lib"
}

# Each hierarchy's root is now the sandbox's own group.
mount_cgroups() {
    local controllers
    mount -t tmpfs tmpfs /sys/fs/cgroup
    while IFS=: read -r _ controllers _; do
        [[ -n $controllers ]] || continue
        mount --mkdir -t cgroup -o "${controllers/#name=/none,name=}" cgroup "/sys/fs/cgroup/${controllers#name=}"
    done </proc/self/cgroup
}

# The kubelet, kube-proxy and dockerd all write settings that the whole machine shares.
protect_kernel() {
    umount --recursive --lazy /sys
    mount -t sysfs -o ro sysfs /sys
    mount --bind /proc/sys/net /proc/sys/net
    mount --rbind /proc/sys /proc/sys
    mount -o remount,bind,ro /proc/sys
    # The kubelet stops if it cannot write these, so it gets copies.
    local setting
    for setting in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}}; do
        install -D -m 644 "/proc/sys/$setting" "/run/sys/$setting"
        mount --bind "/run/sys/$setting" "/proc/sys/$setting"
    done
}

protect_files() {
    mount -t tmpfs tmpfs /run
    mount -t tmpfs tmpfs /dev/shm
    mkdir -p /run/etc/{upper,work} "$run"/{lib,log}
    mount -t overlay -o lowerdir=/etc,upperdir=/run/etc/upper,workdir=/run/etc/work overlay /etc
    mount --bind "$run/log" /var/log
    mount --bind "$run/lib" /var/lib
    # Images are many small files, which a disk is slow to remove.
    mount --mkdir -t tmpfs tmpfs /var/lib/containerd
    mount --mkdir -t tmpfs tmpfs /var/lib/docker
}

# The default route ends at an interface that leads nowhere.
make_network() {
    hostname node
    ip link set lo up
    ip link add node type bridge
    ip address add 10.200.0.1/24 dev node
    ip link set node up
    ip route add default dev node
    rm -f /etc/resolv.conf
    echo "nameserver 10.200.0.1" >/etc/resolv.conf
}

if ((BASHPID == 1)); then
    protect_files
    protect_kernel
    mount_cgroups
    make_network
    mount --make-rshared /
    # No variable or file of the caller's may lead a client to another engine or cluster.
    mkdir /run/home
    exec env --ignore-environment PATH="$PATH" HOME=/run/home TMPDIR=/var/lib LANG=C.UTF-8 TERM="${TERM:-}" \
        CONTAINERS_STORAGE_CONF="$CONTAINERS_STORAGE_CONF" KILN_FLEET_DIR="$KILN_FLEET_DIR" KILN_FLEET_SANDBOX=1 \
        KILN_TEST_KEDA="${KILN_TEST_KEDA:-}" catatonit -- "$@"
fi

[[ -d /sys/fs/cgroup/memory ]] || { echo "the fleet tests need version 1 of cgroups" >&2 && exit 2; }
mapfile -t groups < <(own_cgroups | sed "s|/*\$|/kiln-fleet-$$|")
exec 9>"$KILN_FLEET_DIR/lock"
flock 9
rm -rf --one-file-system "$run"
trap clean_up EXIT
(
    join_cgroups
    exec unshare --cgroup --ipc --mount --net --pid --uts --fork --kill-child --mount-proc tests/fleet/sandbox.sh "$@"
)
