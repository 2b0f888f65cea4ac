-- The queues that are paused or have a job that has not ended.
SELECT coalesce(queue, name) AS name, paused_at, coalesce(waiting, 0) AS waiting,
    coalesce(queued, 0) AS queued, coalesce(running, 0) AS running
FROM paused_queues FULL JOIN (
    SELECT queue, count(*) FILTER (WHERE state = 'waiting') AS waiting,
        count(*) FILTER (WHERE state = 'queued') AS queued,
        count(*) FILTER (WHERE state = 'running') AS running
    FROM live_jobs GROUP BY queue
) AS depths ON queue = name
