-- Follows job_columns.sql.
WHERE id = $1
