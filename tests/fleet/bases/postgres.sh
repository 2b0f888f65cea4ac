#!/usr/bin/env bash
# Starts Postgres as its official image does: the first start makes POSTGRES_USER, and a database of that name.
set -euo pipefail

if [[ ! -e $PGDATA/PG_VERSION ]]; then
    initdb --username "$POSTGRES_USER" --pwfile <(echo "$POSTGRES_PASSWORD") --encoding UTF8 --auth-local trust \
        --auth-host scram-sha-256
    echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
    echo "CREATE DATABASE $POSTGRES_USER" | postgres --single postgres
fi
exec postgres -c 'listen_addresses=*' "$@"
