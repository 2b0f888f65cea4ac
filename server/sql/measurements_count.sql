SELECT count(*) FROM measurements WHERE project = $4 AND benchmark = $1 AND machine_class = $2 AND metric = $3
