-- How many more slots each project with a limit may take up.
SELECT name, greatest(max_running_slots - running_slots(name), 0) FROM projects
WHERE max_running_slots IS NOT NULL
