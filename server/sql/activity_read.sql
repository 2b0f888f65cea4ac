-- Since $1, for the whole farm, or for the projects $2 with the farm's samples and slots.
SELECT * FROM activity WHERE minute >= $1 AND $2::text[] IS NULL
UNION ALL
SELECT minute, 0, 0, 0, '{}', samples, 0, 0, busy_slots, slots
FROM activity WHERE minute >= $1 AND $2 IS NOT NULL
UNION ALL
SELECT minute, succeeded, failed, cancelled, waits, 0, queued, running, 0, 0
FROM project_activity WHERE minute >= $1 AND $2 IS NOT NULL AND project = ANY($2)
