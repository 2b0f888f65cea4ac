-- Locks, in the order given, and returns those of these jobs that have not ended.
SELECT held.job_id FROM unnest($1::uuid[]) AS given (job_id), LATERAL (
    SELECT job_id FROM live_jobs WHERE job_id = given.job_id FOR UPDATE
) AS held
