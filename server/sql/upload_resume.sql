-- An upload that token $2 began, which stays alive by this. The first receipts given, $3, are
-- final, so that two calls can never make two different objects of one upload.
UPDATE loose_objects SET active_at = now(), etags = coalesce(etags, $3)
WHERE object = $1 AND token_id IS NOT DISTINCT FROM $2 AND NOT discarded
RETURNING digest, size, object, multipart_id, part_size, etags
