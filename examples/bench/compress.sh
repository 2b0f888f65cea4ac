#!/usr/bin/env bash
# Stands for a team's compiler: it turns an input into an output, and writes its metrics.
set -euo pipefail
gzip --stdout "$1" >packed.gz
cat >metrics.json <<JSON
{"input": "$1", "size": {"value": $(wc -c <packed.gz), "unit": "B", "better": "lower", "exact": true}}
JSON
