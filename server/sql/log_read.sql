SELECT attempt, line, logged_at, level, text FROM log_lines
WHERE job_id = $1 AND (attempt, line) > ($2, $3)
ORDER BY attempt, line LIMIT $4
