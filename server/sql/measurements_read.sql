SELECT job_id, measured_at, labels, measurement FROM measurements
WHERE project = $6 AND benchmark = $1 AND machine_class = $2 AND metric = $3
    AND ($5::jsonb IS NULL OR labels @> $5) AND measured_at < coalesce($7::timestamptz, 'infinity')
ORDER BY measured_at DESC LIMIT $4
