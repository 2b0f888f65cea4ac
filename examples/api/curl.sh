#!/usr/bin/env bash
# Compiles MODEL.onnx through the REST API, and saves its report. Needs curl and jq.
#
#   KILN_SERVER=... KILN_TOKEN=... curl.sh MODEL.onnx
set -euo pipefail
# shellcheck source=examples/api/require-tls.sh
. "$(dirname "$0")/require-tls.sh"

# The header comes through a pipe, since any user of a machine can read a program's arguments.
api() { curl --silent --show-error --fail-with-body -H @<(echo "authorization: Bearer $KILN_TOKEN") "$KILN_SERVER/api/v1/$1" "${@:2}"; }

blob=$(api blobs --data-binary "@$1")
id=$(jq -n --argjson blob "$blob" '{
    name: "from curl",
    spec: {pipeline: {onnx: {file: {name: "model.onnx", blob: $blob}}, builtin_target: "mesh64"}}
}' | api jobs --json @- | jq -r .job_id)

# The stream ends when the job does.
api "jobs/$id/events" >/dev/null
api "jobs/$id" | jq --exit-status 'select(.state == "succeeded") | .result.summary'
api "jobs/$id/files/report.html" --output report.html
