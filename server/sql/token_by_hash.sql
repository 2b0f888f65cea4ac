SELECT * FROM tokens WHERE secret_hash = $1
