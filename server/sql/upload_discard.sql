UPDATE loose_objects SET discarded = true WHERE object = $1 RETURNING object, multipart_id, size
