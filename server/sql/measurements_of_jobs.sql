SELECT job_id, measured_at, labels, measurement FROM measurements
WHERE project = $1 AND job_id = ANY($2)
ORDER BY measured_at DESC
