SELECT id FROM jobs WHERE id = ANY($1) AND ($2::text[] IS NULL OR project = ANY($2))
