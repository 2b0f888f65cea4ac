SELECT key, job_id, request, spec FROM idempotency_keys, LATERAL (
    SELECT request, spec FROM jobs WHERE id = job_id LIMIT 1
) AS job
WHERE key = ANY($1)
