-- Inserts jobs, skipping those whose idempotency key is taken, and returns the ids that are new.
-- A job that comes with a result is a cache hit, and never enters the queue.
-- $1 to $3 describe the parent, and are NULL for top-level jobs.
WITH given AS (
    SELECT * FROM unnest(
        $4::uuid[], $5::text[], $6::text[], $7::integer[], $8::jsonb[], $9::text[], $10::bytea[],
        $11::bytea[], $12::float8[], $13::integer[], $14::bigint[], $15::jsonb[], $16::float8[],
        $17::bytea[]
    ) AS given (
        id, kind, queue, priority, labels, idempotency_key, request,
        spec, cost, slots, memory_bytes, needs, timeout_seconds,
        result
    )
), inserted AS (
    INSERT INTO jobs (
        id, parent_id, parent_step, kind, queue, labels, idempotency_key, request, spec,
        result, cached, final_state, ended_at
    )
    SELECT id, $1::uuid, $2::integer, kind, queue, labels, idempotency_key, request, spec,
        result, result IS NOT NULL,
        CASE WHEN result IS NOT NULL THEN 'succeeded' END,
        CASE WHEN result IS NOT NULL THEN now() END
    FROM given
    -- One order for everyone, so that batches with the same keys cannot deadlock.
    ORDER BY idempotency_key, id
    ON CONFLICT (idempotency_key) WHERE idempotency_key IS NOT NULL DO NOTHING
    RETURNING id
), starts AS MATERIALIZED (
    SELECT queue, priority, greatest(
        current_turn(queue, priority),
        (SELECT max(turn) FROM live_jobs WHERE root_id = $3::uuid AND parent_id IS NOT NULL)
    ) AS turn
    FROM (SELECT DISTINCT queue, priority FROM given) AS lanes
), queued AS (
    INSERT INTO live_jobs (
        job_id, parent_id, root_id, state, kind, queue, priority, turn,
        cost, slots, memory_bytes, needs, timeout
    )
    SELECT id, $1, coalesce($3, id), 'queued', kind, queue, priority,
        starts.turn + CASE WHEN $1 IS NULL THEN 1 ELSE row_number() OVER (ORDER BY cost DESC, id) END,
        cost, slots, memory_bytes, needs, make_interval(secs => timeout_seconds)
    FROM given JOIN starts USING (queue, priority)
    WHERE result IS NULL AND (idempotency_key IS NULL OR id IN (SELECT id FROM inserted))
)
SELECT id FROM inserted
