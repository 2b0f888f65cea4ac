SELECT key FROM cached_results WHERE key > $2 AND created_at < $1 ORDER BY key LIMIT $3
