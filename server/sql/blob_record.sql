-- Turns a verified upload into a blob. If another upload got there first, that one stays, and this
-- one is discarded. Returns the blob's object, or nothing if the upload has been given up.
WITH upload AS MATERIALIZED (
    SELECT object, digest, size FROM loose_objects WHERE object = $1 AND NOT discarded FOR UPDATE
), recorded AS (
    INSERT INTO blobs (object, digest, size) SELECT object, digest, size FROM upload
    ON CONFLICT (digest) DO UPDATE SET touched_at = now()
    RETURNING object
), won AS (
    DELETE FROM loose_objects WHERE object = $1 AND $1 = (SELECT object FROM recorded)
), lost AS (
    UPDATE loose_objects SET discarded = true WHERE object = $1 AND $1 <> (SELECT object FROM recorded)
)
SELECT object FROM recorded
