UPDATE loose_objects SET multipart_id = $2, part_size = $3 WHERE object = $1
