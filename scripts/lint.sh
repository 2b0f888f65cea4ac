#!/usr/bin/env bash
# Checks formatting and lints for every language in the repository.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo fmt --all --check
cargo clippy --locked --workspace --all-targets --all-features -- --deny warnings
git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck --external-sources
buf lint proto
buf breaking proto --against "$(printf '%s\n' proto/releases/* | sort --version-sort | tail -n 1)"
actionlint
git ls-files -z '*.js' | xargs -0 biome lint --error-on-warnings

if [[ -n $(git ls-files '*.py') ]]; then
    git ls-files -z '*.py' | xargs -0 ruff check
    git ls-files -z '*.py' ':!:tests/*' ':!:*/tests/*' |
        xargs -0 --no-run-if-empty mypy --ignore-missing-imports
fi
