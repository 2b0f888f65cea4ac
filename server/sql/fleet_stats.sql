-- The live jobs, counted by all that decides who may run them, with the longest wait in each group.
SELECT project, state, queue, coalesce(continuation_kind, kind) AS kind, slots, memory_bytes, needs,
    exclusive, count(*) AS jobs,
    extract(epoch FROM now() - min(coalesce(queued_at, created_at)))::float8 AS oldest_seconds
FROM live_jobs GROUP BY 1, 2, 3, 4, 5, 6, 7, 8
