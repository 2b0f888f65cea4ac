-- Counts children that have ended, and queues the continuation after the last of them.
WITH counted AS (
    UPDATE jobs
    SET children_ended = children_ended + $2, children_succeeded = children_succeeded + $3
    WHERE id = $1
    RETURNING children_ended = children AS complete
)
UPDATE live_jobs SET state = 'queued', turn = current_turn(queue, priority)
WHERE job_id = $1 AND (SELECT complete FROM counted)
