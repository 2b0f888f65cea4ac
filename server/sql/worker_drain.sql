-- Returns its name, if there is such a worker.
WITH drained AS (
    UPDATE workers SET draining = true WHERE id = $1 RETURNING name
), remembered AS (
    INSERT INTO drained_workers SELECT name FROM drained ON CONFLICT DO NOTHING
)
SELECT name FROM drained
