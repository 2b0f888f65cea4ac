UPDATE workers SET departed = true, expires_at = now() WHERE id = $1
