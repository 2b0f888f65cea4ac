#!/usr/bin/env bash
# Builds and links real programs at -Oz, to train an inlining policy or to measure one. The sources
# are Debian's, which apt fetches into BUILD_DIR/sources.
#
#   scripts/build-programs.sh BUILD_DIR PROJECT...
#
# A PROJECT is a name from scripts/programs.txt, or one of its groups: train, validate or test.
# Each gives the program BUILD_DIR/PROJECT/PROJECT.
#
# CLANG names the compiler (default: clang-22), and LAUNCHER is a command to put before it.
# FLAGS are added to compiles and links, and SOURCES names another folder for the sources.
set -euo pipefail
shopt -s extglob globstar

if (($# < 2)); then
    echo "usage: $0 BUILD_DIR PROJECT..." >&2
    exit 2
fi
table=$(realpath "$(dirname "$0")/programs.txt")
build=$(realpath -m "$1")
sources=$(realpath -m "${SOURCES:-$build/sources}")
shift
read -ra compiler <<<"${LAUNCHER:-} ${CLANG:-clang-22} -Oz ${FLAGS:-}"

# Apt keeps its lists of source packages here, so that this needs no root.
fetch() {
    local apt=(apt-get -qq -o "Dir::Etc::SourceParts=$sources/apt" -o "Dir::State::Lists=$sources/apt/lists" -o "Dir::Cache=$sources/apt")
    if [[ ! -d $sources/apt ]]; then
        mkdir -p "$sources/apt/lists/partial"
        echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian bookworm main" >"$sources/apt/bookworm.list"
        "${apt[@]}" update
    fi
    mkdir -p "$sources/$1"
    (cd "$sources/$1" && "${apt[@]}" source "$1" >/dev/null 2>&1) || {
        echo "apt could not fetch the sources of $1" >&2
        rm -r "${sources:?}/$1"
        exit 1
    }
}

build_project() {
    local project=$1 package=$2 patterns=$3 flags flag linking=() files objects=() file mode=--driver-mode=gcc
    read -ra flags <<<"$4"
    for flag in "${flags[@]}"; do [[ $flag != -shared ]] || linking+=("$flag"); done
    [[ -d $sources/$package ]] || fetch "$package"
    cd "$sources/$package"/*/
    # shellcheck disable=SC2206 # They are patterns.
    files=($patterns)
    for file in "${files[@]}"; do
        objects+=("$build/$project/${file//\//-}.o")
        [[ $file == *.c ]] || mode=--driver-mode=g++
    done
    mkdir -p "$build/$project"
    for file in "${!files[@]}"; do printf '%s\0' "${files[file]}" -o "${objects[file]}"; done |
        xargs -0 -n 3 -P "$(nproc)" "${compiler[@]}" -w -DNDEBUG -ffunction-sections -fdata-sections "${flags[@]}" -c
    "${compiler[@]}" "$mode" -w -fuse-ld=lld -Wl,--gc-sections "${objects[@]}" "${linking[@]}" -lm -pthread -o "$build/$project/$project"
}

for wanted in "$@"; do
    rows=$(awk -F'; *' -v OFS=';' -v wanted="$wanted" '$1 == wanted || $2 == wanted { print $2, $3, $4, $5 }' "$table")
    [[ -n $rows ]] || { echo "$table has no project or group $wanted" >&2; exit 2; }
    while IFS=';' read -r project package patterns flags; do
        build_project "$project" "$package" "$patterns" "$flags"
    done <<<"$rows"
done
