SELECT token_id, capabilities FROM workers WHERE id = $1
