UPDATE workers SET expires_at = now() + make_interval(secs => $2) WHERE id = $1 AND NOT departed
