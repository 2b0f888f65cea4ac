-- Returns whether the name is known.
WITH resumed AS (
    UPDATE workers SET draining = false WHERE name = $1 RETURNING name
), forgotten AS (
    DELETE FROM drained_workers WHERE name = $1 RETURNING name
)
SELECT EXISTS (SELECT FROM resumed) OR EXISTS (SELECT FROM forgotten)
