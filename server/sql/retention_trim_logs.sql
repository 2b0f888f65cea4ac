-- One batch of the log lines of jobs $1, since a single job can have a great many.
DELETE FROM log_lines
WHERE ctid = ANY(ARRAY(SELECT ctid FROM log_lines WHERE job_id = ANY($1) LIMIT $2 FOR UPDATE SKIP LOCKED))
