-- Queues the jobs whose time for a retry has come, at the front of their lane.
WITH due AS MATERIALIZED (
    SELECT job_id FROM live_jobs WHERE retry_at <= now() LIMIT 10000 FOR UPDATE SKIP LOCKED
)
UPDATE live_jobs SET state = 'queued', retry_at = NULL, turn = current_turn(queue, priority)
FROM due WHERE live_jobs.job_id = due.job_id
