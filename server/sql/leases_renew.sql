-- Renews workers $1, and the leases that attempts ($2, $3) still hold for workers $4. Returns the
-- places of those attempts in the arrays. One that has outrun its timeout by a whole lease does not
-- count, in case its worker fails to stop it.
--
-- Many workers share this statement, so it waits for no lock. A job that someone else has locked is
-- either being ended, or being renewed by log_append.sql.
WITH present AS (
    UPDATE workers SET expires_at = now() + make_interval(secs => $5)
    WHERE id = ANY(ARRAY(SELECT id FROM workers WHERE id = ANY($1) FOR NO KEY UPDATE SKIP LOCKED))
), held AS MATERIALIZED (
    SELECT given.*
    FROM unnest($2::uuid[], $3::integer[], $4::uuid[])
        WITH ORDINALITY AS given (job_id, attempt, worker_id, place), LATERAL (
        SELECT FROM live_jobs
        WHERE job_id = given.job_id AND attempt = given.attempt AND worker_id = given.worker_id
            AND now() < started_at + timeout + make_interval(secs => $5)
        LIMIT 1
    ) AS job
), renewed AS (
    UPDATE live_jobs SET lease_expires_at = now() + make_interval(secs => $5)
    WHERE job_id = ANY(ARRAY(
        SELECT free.job_id FROM held, LATERAL (
            SELECT job_id FROM live_jobs
            WHERE job_id = held.job_id AND attempt = held.attempt AND worker_id = held.worker_id
            FOR UPDATE SKIP LOCKED
        ) AS free
    ))
)
SELECT place FROM held
