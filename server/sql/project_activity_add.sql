WITH forgotten AS (DELETE FROM project_activity WHERE minute < now() - interval '8 days')
INSERT INTO project_activity AS old VALUES (date_trunc('minute', now()), $7, $1, $2, $3, $4, $5, $6)
ON CONFLICT (minute, project) DO UPDATE
SET succeeded = old.succeeded + $1, failed = old.failed + $2, cancelled = old.cancelled + $3,
    waits = ARRAY(
        SELECT coalesce(before, 0) + coalesce(more, 0)
        FROM unnest(old.waits, $4) WITH ORDINALITY AS both_counts (before, more, place) ORDER BY place
    ),
    queued = old.queued + $5, running = old.running + $6
