-- Moves jobs into history, and returns those that moved, in groups that are alike. For a job that
-- comes with a worker ($8, named $9) this is a fence too, like attempts_fence.sql. A job with the
-- nil id for a worker must be locked.
WITH removed AS (
    DELETE FROM live_jobs
    WHERE job_id = ANY($1::uuid[]) AND (
        worker_id = ($8::uuid[])[width_bucket(job_id, $1)]
            AND attempt = ($2::integer[])[width_bucket(job_id, $1)]
        OR ($8::uuid[])[width_bucket(job_id, $1)] = '00000000-0000-0000-0000-000000000000')
    RETURNING job_id, parent_id, project, queue, kind, started_at, cache_digest, request,
        root_id, parent_step, created_at, worker_id, attempt, children, children_succeeded,
        labels, spec, blobs, traceparent, words, submitter
), kept AS (
    INSERT INTO ended_jobs (
        id, root_id, parent_id, parent_step, created_at, ended_at,
        started_at, worker_id, attempt, worker_name,
        children, children_succeeded, cached, state, queue, kind, labels, request, spec,
        result, failure, blobs, traceparent, words, project, submitter
    )
    SELECT job_id, root_id, parent_id, parent_step, created_at, (SELECT clock_timestamp()),
        CASE WHEN ran THEN started_at END, CASE WHEN ran THEN worker_id END,
        CASE WHEN ran THEN attempt END, CASE WHEN ran THEN worker_name END,
        children, children_succeeded, cached, final_state, queue, kind, labels, request, spec,
        result, failure, blobs || result_blobs::bytea[], traceparent,
        words || string_to_array(failure_words, ' '), project, submitter
    FROM (
        -- No other kind of join is safe from a plan that takes quadratic time.
        SELECT *, final_state = 'succeeded' AND worker_id IS NOT NULL AS ran
        FROM unnest($1, $3::text[], $4::bytea[], $5::bytea[], $6::boolean[], $7::text[], $9::text[], $10::text[])
            AS given (id, final_state, result, failure, cached, result_blobs, worker_name, failure_words)
        FULL JOIN removed ON job_id = id
        OFFSET 0
    ) AS ended
    WHERE job_id IS NOT NULL
)
SELECT project, queue, kind, parent_id, cache_digest,
    CASE WHEN cache_digest IS NOT NULL THEN request END AS request,
    project = ANY(ARRAY(SELECT name FROM projects WHERE max_running_slots IS NOT NULL)) AS limited,
    array_agg(job_id) AS job_ids, array_agg(now() - started_at) AS ran_for
FROM removed
GROUP BY 1, 2, 3, 4, 5, 6
