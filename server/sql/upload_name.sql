-- For an upload whose digest was not known at its start.
UPDATE loose_objects SET digest = $2 WHERE object = $1
