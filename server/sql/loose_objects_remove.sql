DELETE FROM loose_objects WHERE object = ANY($1) AND discarded
