-- Queues the jobs whose time for a retry has come, ahead of the others of their queue and priority.
UPDATE live_jobs
SET state = 'queued', retry_at = NULL, queued_at = now(), turn = current_turn(project, queue, priority)
WHERE job_id = ANY(ARRAY(
    SELECT job_id FROM live_jobs WHERE retry_at <= now() LIMIT 10000 FOR UPDATE SKIP LOCKED
))
