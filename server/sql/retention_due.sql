-- Gives a periodic run to the first coordinator that asks for it.
UPDATE farm SET collected_at = now() WHERE collected_at <= now() - make_interval(secs => $1)
