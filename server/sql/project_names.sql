SELECT name FROM projects ORDER BY name
