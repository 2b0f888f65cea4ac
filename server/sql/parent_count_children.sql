-- Counts children that have ended, and queues the continuation after the last of them.
UPDATE live_jobs
SET children_ended = children_ended + $2, children_succeeded = children_succeeded + $3, queued_at = now(),
    state = CASE WHEN children_ended + $2 = children THEN 'queued' ELSE state END,
    turn = CASE WHEN children_ended + $2 = children THEN current_turn(project, queue, priority) ELSE turn END
WHERE job_id = $1
RETURNING state = 'queued'
