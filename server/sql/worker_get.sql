SELECT token_id, name, capabilities FROM workers WHERE id = $1
