INSERT INTO loose_objects (object, digest, size, token_id) VALUES ($1, $2, $3, $4)
