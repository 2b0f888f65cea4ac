SELECT key, result FROM cached_results WHERE key = ANY($1) AND checksum = sha256(key || result)
