DELETE FROM workers WHERE expires_at < now() - interval '1 hour'
