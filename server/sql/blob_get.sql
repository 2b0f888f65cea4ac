-- If one of the projects $2 has it, where NULL is any.
SELECT digest, size, object FROM blobs WHERE digest = $1 AND ($2::text[] IS NULL OR projects && $2)
