SELECT id, name, capabilities, registered_at, coalesce(busy_slots, 0)
FROM workers LEFT JOIN (
    SELECT worker_id, sum(slots) AS busy_slots FROM live_jobs WHERE state = 'running' GROUP BY 1
) AS load ON worker_id = id
WHERE expires_at > now() AND NOT departed
ORDER BY name, id
