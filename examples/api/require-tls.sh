# shellcheck shell=bash
# Source this to stop before the token crosses a network unencrypted.
if [[ ! $KILN_SERVER =~ ^(https://|http://(localhost|127\.0\.0\.1|\[::1\])(:[0-9]+)?/?$) && ${KILN_ALLOW_PLAINTEXT:-} != true ]]; then
    echo "error: KILN_SERVER is not on this machine; use https://, or set KILN_ALLOW_PLAINTEXT=true" >&2
    exit 2
fi
