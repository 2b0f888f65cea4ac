-- Sends locked jobs back for another attempt, at once or after a delay. $1 is sorted.
UPDATE live_jobs
SET (state, retry_at, failures, memory_bytes) = (
        SELECT CASE WHEN delay > 0 THEN 'waiting' ELSE 'queued' END,
            CASE WHEN delay > 0 THEN clock_timestamp() + make_interval(secs => delay) END,
            ($3::integer[])[place], ($4::bigint[])[place]
        FROM width_bucket(job_id, $1::uuid[]) AS place,
            LATERAL (SELECT ($2::float8[])[place] AS delay) AS given
    ),
    worker_id = NULL, started_at = NULL, lease_expires_at = NULL, progress = NULL, queued_at = now()
WHERE job_id = ANY($1)
