-- Locks the trees of these jobs: exclusively ($2) to cancel, shared to end attempts. So a cancel
-- sees every child, and cannot deadlock with a child that is updating its parent. Trees share 64
-- locks, taken in order, so that a large batch cannot fill the lock table.
SELECT CASE WHEN $2 THEN pg_advisory_xact_lock(1802071150, stripe)
    ELSE pg_advisory_xact_lock_shared(1802071150, stripe) END
FROM (
    SELECT DISTINCT get_byte(uuid_send(root_id), 15) % 64 AS stripe
    FROM live_jobs WHERE job_id = ANY($1) ORDER BY stripe
) AS stripes
