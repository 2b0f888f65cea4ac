-- Moves a locked job on to its continuation, which waits for $4 new children and reads blobs $5.
-- It needs a worker of release $6, if that is set.
UPDATE live_jobs
SET state = CASE WHEN $4 = 0 THEN 'queued' ELSE 'waiting' END, children = children + $4,
    step = step + 1, continuation_kind = $2, continuation = $3, failures = 0, cache_digest = NULL,
    blobs = nullif(ARRAY(SELECT DISTINCT unnest(blobs || $5::bytea[])), '{}'),
    needs = CASE WHEN $6::text IS NULL THEN needs
        ELSE jsonb_set(coalesce(needs, '{}'), '{releases}', jsonb_build_array($6)) END,
    worker_id = NULL, started_at = NULL, lease_expires_at = NULL, progress = NULL, queued_at = now()
WHERE job_id = $1
