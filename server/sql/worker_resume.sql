-- Returns its name, if there is such a worker. The name stays drained while another connected
-- worker of that name is.
WITH resumed AS (
    UPDATE workers SET draining = false WHERE id = $1 RETURNING name
), forgotten AS (
    DELETE FROM drained_workers AS drained
    WHERE name IN (SELECT name FROM resumed) AND NOT EXISTS (
        SELECT FROM workers WHERE name = drained.name AND id <> $1 AND draining AND expires_at > now()
    )
)
SELECT name FROM resumed
