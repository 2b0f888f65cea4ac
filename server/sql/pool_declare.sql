INSERT INTO pools (name, capabilities) VALUES ($1, $2)
ON CONFLICT (name) DO UPDATE SET capabilities = $2 WHERE pools.capabilities <> $2
