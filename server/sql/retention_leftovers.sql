SELECT object FROM loose_objects
WHERE object > $2 AND (discarded OR active_at < $1)
ORDER BY object LIMIT $3
