-- Ends these locked jobs, and returns for each parent how many children ended and succeeded.
WITH ended AS (
    UPDATE jobs
    SET final_state = given.state, ended_at = clock_timestamp(), result = given.result,
        failure = given.failure, cached = given.cached
    FROM unnest($1::uuid[], $2::text[], $3::bytea[], $4::bytea[], $5::boolean[])
        AS given (id, state, result, failure, cached)
    WHERE jobs.id = given.id
    RETURNING parent_id, final_state
), removed AS (
    DELETE FROM live_jobs WHERE job_id = ANY($1)
)
SELECT parent_id, count(*), count(*) FILTER (WHERE final_state = 'succeeded')
FROM ended WHERE parent_id IS NOT NULL
GROUP BY parent_id ORDER BY parent_id
