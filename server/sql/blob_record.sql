-- Turns a verified upload into a blob of project $2. If another upload got there first, that one
-- stays, and this one is discarded. Returns the blob's object, or nothing if the upload is over.
WITH upload AS MATERIALIZED (
    SELECT object, digest, size FROM loose_objects WHERE object = $1 AND NOT discarded FOR UPDATE
), recorded AS (
    INSERT INTO blobs (object, digest, size, projects) SELECT object, digest, size, ARRAY[$2::text] FROM upload
    ON CONFLICT (digest) DO UPDATE SET touched_at = now(), projects = array_remove(blobs.projects, $2) || $2
    RETURNING object
), won AS (
    DELETE FROM loose_objects WHERE object = $1 AND $1 = (SELECT object FROM recorded)
), lost AS (
    UPDATE loose_objects SET discarded = true WHERE object = $1 AND $1 <> (SELECT object FROM recorded)
)
SELECT object FROM recorded
