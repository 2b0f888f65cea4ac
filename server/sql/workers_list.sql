-- A full join is never planned as a nested loop, which would take quadratic time here.
WITH joined AS MATERIALIZED (
    SELECT * FROM workers FULL JOIN (
        SELECT worker_id, sum(slots) AS busy_slots, sum(memory_bytes)::bigint AS busy_memory,
            bool_or(exclusive) AS runs_exclusive_job
        FROM live_jobs WHERE state = 'running' GROUP BY 1
    ) AS load ON worker_id = id
)
SELECT id, name, capabilities, registered_at, pool, draining,
    coalesce(busy_slots, 0) AS busy_slots, coalesce(busy_memory, 0) AS busy_memory,
    coalesce(runs_exclusive_job, false) AS runs_exclusive_job
FROM joined WHERE expires_at > now()
ORDER BY name, id
