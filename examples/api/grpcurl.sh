#!/usr/bin/env bash
# Compiles a built-in network through gRPC, and saves its report. Needs grpcurl and jq.
#
#   KILN_SERVER=... KILN_TOKEN=... grpcurl.sh
set -euo pipefail
# shellcheck source=examples/api/require-tls.sh
. "$(dirname "$0")/require-tls.sh"

flags=()
[[ $KILN_SERVER == https://* ]] || flags=(-plaintext)
# grpcurl reads the variable itself, since any user of a machine can read a program's arguments.
call() { grpcurl "${flags[@]}" -expand-headers -H "authorization: Bearer \${KILN_TOKEN}" -d "$2" "${KILN_SERVER#*://}" "kiln.v1.$1"; }

id=$(call JobService/SubmitJobs '{"jobs": [{"spec": {"pipeline": {"zoo": "tiny", "builtin_target": "mesh64"}}}]}' |
    jq -r '.submissions[0].jobId')

# The last message holds the ended job.
job=$(call JobService/WatchJob "{\"job_id\": \"$id\"}" | jq --slurp 'last.job')
jq --exit-status 'select(.state == "JOB_STATE_SUCCEEDED") | .result.summaryJson | fromjson' <<<"$job"
blob=$(jq '.result.files[] | select(.name == "report.html") | {blob}' <<<"$job")
call ArtifactService/DownloadBlob "$blob" | jq -r .data | base64 --decode >report.html
