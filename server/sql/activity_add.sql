WITH forgotten AS (DELETE FROM activity WHERE minute < now() - interval '8 days')
INSERT INTO activity AS old VALUES (date_trunc('minute', now()), $1, $2, $3, $4, $7, $5, $6, $8, $9)
ON CONFLICT (minute) DO UPDATE
SET succeeded = old.succeeded + $1, failed = old.failed + $2, cancelled = old.cancelled + $3,
    waits = ARRAY(
        SELECT coalesce(before, 0) + coalesce(more, 0)
        FROM unnest(old.waits, $4) WITH ORDINALITY AS both_counts (before, more, place) ORDER BY place
    ),
    queued = old.queued + $5, running = old.running + $6, samples = old.samples + $7,
    busy_slots = old.busy_slots + $8, slots = old.slots + $9
