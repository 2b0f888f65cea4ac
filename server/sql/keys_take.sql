-- Takes the keys that are free, and returns their jobs. Everyone takes them in one order, so that
-- batches with the same keys cannot deadlock.
INSERT INTO idempotency_keys (key, job_id)
SELECT * FROM unnest($1::text[], $2::uuid[]) AS given (key, job_id) ORDER BY key COLLATE "C", job_id
ON CONFLICT (key) DO NOTHING
RETURNING job_id
