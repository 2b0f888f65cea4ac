-- Its grace period starts now, as when the last job that refers to it is removed.
WITH released AS (DELETE FROM kept_blobs WHERE project = $2 AND digest = $1 RETURNING digest), touched AS (
    UPDATE blobs SET touched_at = now() WHERE digest = (SELECT digest FROM released)
)
SELECT EXISTS (SELECT FROM released)
