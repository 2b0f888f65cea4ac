#!/usr/bin/env bash
# Installs the Python package's wheel, and runs pytest on it. Further words go to pytest.
#
#   scripts/test-python.sh           in a virtual environment without PyTorch
#   scripts/test-python.sh --torch   the tests that need it, where `scripts/setup.sh --torch` put it
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/path.sh
. scripts/path.sh

if [[ ${1:-} == --torch ]]; then
    shift
    python=$KILN_TOOLS/torch/bin/python tests=(python/tests/with_torch)
else
    python=$PWD/target/python-tests/bin/python tests=(python/tests --ignore python/tests/with_torch)
    [[ -x $python ]] || python3 -m venv target/python-tests
fi
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
"$python" -m pip install --requirement python/tests/requirements.txt
"$python" -m pip install --force-reinstall --no-deps target/wheel/kiln_farm-*.whl
"$python" -m pytest -q -p no:cacheprovider "${tests[@]}" "$@"
