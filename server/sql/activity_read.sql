-- Since $1, in periods of $3 seconds, for the whole farm, or for the projects $2 with the farm's
-- samples and slots. SQL is slow to add histograms, so those come as they are sent: each count
-- after its length.
SELECT min(minute) AS minute, sum(succeeded)::bigint AS succeeded, sum(failed)::bigint AS failed,
    sum(cancelled)::bigint AS cancelled, array_agg(substring(array_send(waits) FROM 21)) AS histograms,
    sum(samples)::bigint AS samples, sum(queued)::bigint AS queued, sum(running)::bigint AS running,
    sum(busy_slots)::bigint AS busy_slots, sum(slots)::bigint AS slots
FROM (
    SELECT * FROM activity WHERE minute >= $1 AND $2::text[] IS NULL
    UNION ALL
    SELECT minute, 0, 0, 0, '{}', samples, 0, 0, busy_slots, slots
    FROM activity WHERE minute >= $1 AND $2 IS NOT NULL
    UNION ALL
    SELECT minute, succeeded, failed, cancelled, waits, 0, queued, running, 0, 0
    FROM project_activity WHERE minute >= $1 AND $2 IS NOT NULL AND project = ANY($2)
) AS minutes
GROUP BY floor(date_part('epoch', minute) / $3)
