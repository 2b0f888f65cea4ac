#!/usr/bin/env bash
# Packs the release binary with its completions, manual, examples and deployment files into dist/,
# and puts the Python wheel beside it.
set -euo pipefail
cd "$(dirname "$0")/.."

kiln=${CARGO_TARGET_DIR:-target}/release/kiln
name=kiln-$("$kiln" --version | cut -d' ' -f2)-$(uname -m)-linux
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

install -D "$kiln" "$folder/$name/bin/kiln"
for pair in bash=bash-completion/completions/kiln zsh=zsh/site-functions/_kiln fish=fish/vendor_completions.d/kiln.fish; do
    "$kiln" completions "${pair%=*}" | install -D -m 644 /dev/stdin "$folder/$name/share/${pair#*=}"
done
mkdir -p dist "$folder/$name/share/doc/kiln"
git ls-files -z '*.md' LICENSE docs examples deploy 'proto/*.proto' | xargs -0 cp --parents -t "$folder/$name/share/doc/kiln"
tar -C "$folder" --owner=0 --group=0 --mode=go+rX --sort=name -czf "dist/$name.tar.gz" "$name"
(cd dist && sha256sum "$name.tar.gz" | tee "$name.tar.gz.sha256")
cp target/wheel/kiln_farm-*.whl dist
(cd dist && for wheel in *.whl; do sha256sum "$wheel" | tee "$wheel.sha256"; done)
