-- Follows job_columns.sql.
WHERE ended AND id = ANY($1)
