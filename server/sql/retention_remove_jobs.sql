WITH removed AS (
    DELETE FROM ended_jobs
    WHERE id = ANY(ARRAY(SELECT id FROM ended_jobs WHERE id = ANY($1) ORDER BY id FOR UPDATE))
    RETURNING id, blobs
), keys AS (
    DELETE FROM idempotency_keys WHERE job_id = ANY(ARRAY(SELECT id FROM removed))
), attempts AS (
    DELETE FROM earlier_attempts WHERE job_id = ANY(ARRAY(SELECT id FROM removed))
), logs AS (
    DELETE FROM log_lines WHERE job_id = ANY(ARRAY(SELECT id FROM removed))
)
