#!/usr/bin/env bash
# Builds Lua, zlib, zstd and LevelDB at -Oz with embedded bitcode, for `kiln corpus extract`. The
# sources are those inside four crates, which cargo fetches.
#
#   scripts/build-corpus.sh BUILD_DIR [lua|zlib|zstd|leveldb]...
#
# CLANG names the compiler (default: clang-19). A later clang reads its corpus; an earlier cannot.
# ONLY is an extended regular expression that keeps just the sources whose paths match it.
set -euo pipefail

if (($# == 0)); then
    echo "usage: $0 BUILD_DIR [lua|zlib|zstd|leveldb]..." >&2
    exit 2
fi
clang=${CLANG:-clang-19}
build=$(realpath -m "$1")
shift
(($# > 0)) || set -- lua zlib zstd leveldb

crates=$(mktemp -d)
trap 'rm -rf "$crates"' EXIT

# Prints the folder of a crate's sources. Cargo unpacks only what a package depends on.
sources_of() {
    mkdir -p "$crates/$1"
    printf '%s\n' '[package]' 'name = "fetch"' 'edition = "2024"' '[lib]' 'path = "/dev/null"' \
        '[workspace]' '[dependencies]' "$1 = { version = \"=$2\", default-features = false }" \
        >"$crates/$1/Cargo.toml"
    cargo metadata --quiet --format-version 1 --manifest-path "$crates/$1/Cargo.toml" |
        grep -o "\"manifest_path\":\"[^\"]*/$1-$2[^/\"]*/" | cut -d'"' -f4
}

# compile PROJECT FLAG...: each file named on stdin, from the current folder.
compile() {
    local project=$1
    shift
    mkdir -p "$build/$project"
    # shellcheck disable=SC2016 # The inner shell expands them.
    grep -E "${ONLY:-}" | xargs -P "$(nproc)" -I{} sh -c 'out=$0/${1##*/}.o; file=$1; shift; exec "$@" -c "$file" -o "$out"' \
        "$build/$project" {} "$clang" -Oz -w -Xclang -fembed-bitcode=all "$@"
}

for project in "$@"; do
    case $project in
        lua)
            root=$(sources_of lua-src 551.1.1)
            cd "$root/lua-5.4.9"
            printf '%s\n' *.c | compile lua -DLUA_USE_POSIX
            # For programs that embed it.
            cp lua.h luaconf.h lualib.h lauxlib.h "$build/lua"
            ;;
        zlib)
            root=$(sources_of libz-sys 1.1.33)
            cd "$root/src/zlib"
            printf '%s\n' *.c | compile zlib -DHAVE_UNISTD_H -D_LARGEFILE64_SOURCE
            ;;
        zstd)
            root=$(sources_of zstd-sys 2.2.1)
            cd "$root/zstd/lib"
            printf '%s\n' {common,compress,decompress,dictBuilder}/*.c | compile zstd -DZSTD_DISABLE_ASM
            ;;
        leveldb)
            root=$(sources_of leveldb-sys 2.0.9)
            cd "$root/deps/leveldb-1.22"
            printf '%s\n' {db,table,util}/*.cc | grep -Ev '_test|/test|_bench|windows|leveldbutil' |
                compile leveldb -std=c++11 -fno-exceptions -fno-rtti -I. -Iinclude \
                    -DNDEBUG -DLEVELDB_PLATFORM_POSIX -DLEVELDB_IS_BIG_ENDIAN=0 -DLEVELDB_HAS_PORT_CONFIG_H=0
            ;;
        *)
            echo "unknown project $project; choose from lua, zlib, zstd and leveldb" >&2
            exit 2
            ;;
    esac
done
