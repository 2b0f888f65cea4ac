#!/usr/bin/env bash
# Installs the programs that Kiln needs and this machine lacks: with apt where there is root,
# otherwise with micromamba into the user's data folder.
#
#   scripts/setup.sh          what building and running need
#   scripts/setup.sh --test   what the tests need too
#   scripts/setup.sh --lint   the linters too
#   scripts/setup.sh --minilm the Python packages of examples/minilm too
#   scripts/setup.sh --wheel  pip too, which builds the Python package
#   scripts/setup.sh --torch  PyTorch and PyTorch Geometric too, in an environment of their own
#   scripts/setup.sh --fleet  what `make test-fleet` needs too
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/path.sh
. scripts/path.sh

rust_version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
apt_packages=()
conda_packages=()

has() { command -v "$1" >/dev/null 2>&1; }

want() {
    apt_packages+=("$1")
    conda_packages+=("$2")
}

fail() {
    printf 'setup: %s\n' "$@" >&2
    exit 1
}

has_rust() {
    local found
    found=$(cargo --version 2>/dev/null | cut -d' ' -f2) || return 1
    printf '%s\n' "$rust_version" "$found" | sort --version-sort --check=quiet
}

# The same places as src/stack/postgres_programs.rs.
has_postgres() {
    [[ -x ${KILN_POSTGRES_BIN:-/nonexistent}/initdb ]] ||
        has initdb ||
        [[ -x $(pg_config --bindir 2>/dev/null || true)/initdb ]] ||
        compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null
}

as_root() {
    if [[ $(id -u) == 0 ]]; then "$@"; else sudo "$@"; fi
}

can_use_apt() {
    has apt-get || return 1
    [[ $(id -u) == 0 ]] || { has sudo && sudo -n true 2>/dev/null; }
}

# conda_install CLIENT PACKAGE...
conda_install() {
    local client=$1
    shift
    echo "setup: installing $* into $KILN_TOOLS" >&2
    # This makes the folder an environment; `create` would refuse one that holds the linters.
    mkdir -p "$KILN_TOOLS/conda-meta"
    touch "$KILN_TOOLS/conda-meta/history"
    "$client" install --yes --quiet --prefix "$KILN_TOOLS" \
        --override-channels --channel conda-forge "$@"
}

# For what Debian lacks. Each is PROGRAM=PACKAGE.
install_from_conda_forge() {
    local pair client programs=() packages=()
    for pair in "$@"; do
        has "${pair%=*}" || { programs+=("${pair%=*}") && packages+=("${pair#*=}"); }
    done
    ((${#packages[@]} > 0)) || return 0
    client=$(command -v micromamba || command -v conda) ||
        fail "these are missing: ${programs[*]}. Put them on PATH, or install micromamba and try again."
    conda_install "$client" "${packages[@]}"
}

# unpack PATH PACKAGE...: takes a program out of the first of these packages of Debian's, since
# installing that may start a server.
unpack() (
    program=${1##*/}
    echo "setup: unpacking $program into $KILN_TOOLS" >&2
    if can_use_apt; then as_root apt-get update -qq; fi
    folder=$(mktemp -d)
    trap 'rm -rf "$folder"' EXIT
    cd "$folder"
    for package in "${@:2}" ''; do
        [[ -n $package ]] || fail "the tests need $program on PATH"
        if apt-get download -qq "$package" 2>/dev/null; then break; fi
    done
    dpkg-deb --extract ./*.deb .
    libraries=$(dpkg-deb --field ./*.deb Depends | tr , '\n' | sed -n '/^ *lib\(event\|c-\?ares\)/p' | paste -sd,)
    if [[ -n $libraries ]] && can_use_apt; then as_root apt-get satisfy -y -qq --no-install-recommends "$libraries"; fi
    install -D "$1" "$KILN_TOOLS/bin/$program"
)

# For the test of `kiln upgrade-postgres`. It is the oldest that Kiln takes.
install_old_postgres() {
    local client prefix=$KILN_TOOLS/postgres-13
    [[ -x $prefix/bin/initdb ]] && return
    client=$(command -v micromamba || command -v conda) || fail "Postgres 13 comes from conda-forge; install micromamba and try again."
    KILN_TOOLS=$prefix conda_install "$client" postgresql=13
}

# conda-forge has no Chromium.
want_chromium() {
    can_use_apt || fail "the tests need chromium and chromedriver on PATH. Run:" \
        "  sudo apt-get install chromium chromium-driver"
    apt_packages+=(chromium chromium-driver)
}

# The tests run three versions of clang: without the inliner's channel, with its bug, and without
# that. Where apt lacks one, it gets an environment of its own.
install_llvm() {
    local package program version
    local -A missing=()
    for program in clang-16 clang-19 clang-22 clang++-22 llvm-ar-22 llvm-nm-22 llvm-size-22 ld.lld-22; do
        package=${program/++/}
        package=${package/llvm-*-/llvm-}
        has "$program" || missing[$program]=${package#ld.}
    done
    ((${#missing[@]} > 0)) || return 0
    if can_use_apt && as_root apt-get update -qq && apt-cache show "${missing[@]}" >/dev/null 2>&1 &&
        apt_install "${missing[@]}"; then
        return
    fi
    has micromamba || fail "the tests need ${!missing[*]}. Put them on PATH, or install micromamba and try again."
    mkdir -p "$KILN_TOOLS/bin"
    for program in "${!missing[@]}"; do
        version=${program##*-} package=${missing[$program]%-*}
        [[ $program != clang++* ]] || package=clangxx
        KILN_TOOLS=$KILN_TOOLS/llvm-$version conda_install micromamba "${package/llvm/llvm-tools}=$version"
        ln -sf "../llvm-$version/bin/${program%-*}" "$KILN_TOOLS/bin/$program"
    done
}

apt_install() {
    echo "setup: installing $* with apt" >&2
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

install_packages() {
    if can_use_apt; then
        as_root apt-get update -qq
        apt_install "${apt_packages[@]}" ||
            fail "apt could not install: ${apt_packages[*]}" \
                "If it has no rustup, install Rust $rust_version or later from https://rustup.rs."
    elif has micromamba; then
        conda_install micromamba "${conda_packages[@]}"
    else
        fail "programs are missing, and there is neither root with apt nor micromamba. Run one of:" \
            "  sudo apt-get install ${apt_packages[*]}" \
            "  micromamba create -p $KILN_TOOLS -c conda-forge ${conda_packages[*]@Q}"
    fi
    hash -r
}

# The override is for this folder only, so the user's default toolchain stays as it is.
install_toolchain() {
    echo "setup: installing Rust $rust_version with rustup" >&2
    rustup toolchain install "$rust_version" --profile minimal --component clippy,rustfmt ||
        fail "rustup could not install Rust $rust_version. Install it, or a later one, and try again."
    rustup override set "$rust_version"
}

# One virtual environment serves the linters and the tests.
make_venv() { [[ -x $KILN_TOOLS/python/bin/pip ]] || python3 -m venv "$KILN_TOOLS/python"; }

pip_install() {
    make_venv
    "$KILN_TOOLS/python/bin/pip" install --quiet --disable-pip-version-check "$@"
}

# The copy says which pins the environment holds.
test_requirements() { cat tests/requirements.txt examples/minilm/requirements.txt; }
has_test_python() { test_requirements | cmp --silent - "$KILN_TOOLS/python/requirements.txt"; }

install_test_python() {
    echo "setup: installing tests/requirements.txt into $KILN_TOOLS/python" >&2
    pip_install --requirement tests/requirements.txt
    test_requirements >"$KILN_TOOLS/python/requirements.txt"
}

# PyPI's PyTorch brings gigabytes of CUDA, and PyPI has no build of the neighbour sampler.
install_torch() {
    local client prefix=$KILN_TOOLS/torch
    [[ -e $prefix/installed ]] && return
    client=$(command -v micromamba || command -v conda) || fail "PyTorch comes from conda-forge; install micromamba and try again."
    KILN_TOOLS=$prefix conda_install "$client" python=3.12 pip pytorch-cpu pytorch_sparse
    "$prefix/bin/pip" install --quiet --disable-pip-version-check torch_geometric onnx onnxscript
    touch "$prefix/installed"
}

# Docker and containerd are only unpacked, so that the machine gains no service.
install_fleet() {
    install_from_conda_forge helm=kubernetes-helm kube-apiserver=kubernetes-server kubelet=kubernetes-node \
        kubectl=kubernetes-client etcd=etcd coredns=coredns docker-compose=docker-compose micromamba=micromamba
    has dockerd || unpack usr/sbin/dockerd docker.io
    has docker-proxy || unpack usr/sbin/docker-proxy docker.io
    local program
    for program in containerd containerd-shim-runc-v2 ctr; do
        has "$program" || unpack "usr/bin/$program" containerd
    done
    "$KILN_TOOLS/python/bin/python" -c 'import numpy, pytest' 2>/dev/null || pip_install numpy pytest
}

fleet=false
lint=false
wheel=false
torch=false
tests=false
minilm=false
case ${1:-} in
    --lint) lint=true ;;
    --test) tests=true ;;
    --minilm) minilm=true ;;
    --wheel) wheel=true ;;
    --torch) torch=true ;;
    --fleet) fleet=true ;;
    '') ;;
    *) fail "unknown option $1; use --test, --lint, --minilm, --wheel, --torch or --fleet" ;;
esac

python_linters=false
if $lint && [[ -n $(git ls-files '*.py') ]] && ! { has ruff && has mypy; }; then
    python_linters=true
fi
if $python_linters || $minilm || $wheel || $fleet || { $tests && ! has_test_python; }; then
    python3 -c 'import ensurepip' 2>/dev/null || want python3-venv python
fi

has cc || want build-essential c-compiler
has_rust || has rustup || want rustup "rust>=$rust_version"
has_postgres || want postgresql postgresql
if $tests; then
    has c++ || want g++ cxx-compiler
    has ccache || want ccache ccache
    has cmake || want cmake cmake
    has curl || want curl curl
    has jq || want jq jq
    has meson || want meson meson
    has ninja || want ninja-build ninja
    { has chromium && has chromedriver; } || want_chromium
fi
if $fleet; then
    { [[ $(id -u) == 0 ]] && has apt-get; } || fail "the fleet tests need root, on Debian"
    for pair in buildah=buildah catatonit=catatonit clang-19=clang-19 curl=curl debootstrap=debootstrap \
        ip=iproute2 iptables=iptables openssl=openssl runc=runc /usr/lib/cni/bridge=containernetworking-plugins; do
        has "${pair%=*}" || apt_packages+=("${pair#*=}")
    done
fi
if $lint; then has shellcheck || want shellcheck shellcheck; fi

((${#apt_packages[@]} == 0)) || install_packages
has_rust || install_toolchain
if $tests; then install_llvm; fi
if $tests; then
    install_from_conda_forge cargo-nextest=cargo-nextest minio=minio-server grpcurl=grpcurl \
        helm=kubernetes-helm kube-apiserver=kubernetes-server etcd=etcd docker-compose=docker-compose
fi
if $lint; then install_from_conda_forge buf=buf actionlint=actionlint biome=biome; fi
if $tests; then
    has promtool || unpack usr/bin/promtool promtool prometheus
    has pgbouncer || unpack usr/sbin/pgbouncer pgbouncer
    has nginx || unpack usr/sbin/nginx nginx nginx-light
    install_old_postgres
fi
if $lint && ! { cargo fmt --version && cargo clippy --version; } >/dev/null 2>&1; then
    rustup component add rustfmt clippy || fail "install rustfmt and clippy for your Rust toolchain"
fi
if $tests; then has_test_python || install_test_python; fi
if $minilm; then pip_install --requirement examples/minilm/requirements.txt; fi
if $wheel; then make_venv; fi
if $torch; then install_torch; fi
if $fleet; then install_fleet; fi
if $python_linters; then pip_install ruff mypy; fi
