UPDATE loose_objects SET discarded = true WHERE object = ANY(ARRAY(
    SELECT object FROM loose_objects WHERE object = ANY($1) AND (discarded OR active_at < $2)
    FOR UPDATE SKIP LOCKED
))
RETURNING object, multipart_id, size
