# shellcheck shell=bash
# Source this to put what scripts/setup.sh installs on PATH.
KILN_TOOLS=${XDG_DATA_HOME:-$HOME/.local/share}/kiln/tools
export PATH=$KILN_TOOLS/bin:$KILN_TOOLS/python/bin:$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
