-- A large fleet has few kinds of worker.
SELECT DISTINCT capabilities FROM workers WHERE expires_at > now() AND draining = $1
