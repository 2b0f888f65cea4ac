-- The latest $3 of each series in the project $1 whose jobs had the labels $2, or were taken over by a
-- matrix that had them, newest first.
SELECT job_id, measured_at, labels, measurement FROM (
    SELECT *, row_number() OVER (PARTITION BY benchmark, machine_class, metric ORDER BY measured_at DESC) AS place
    FROM measurements
    WHERE project = $1
        AND (labels @> $2 OR job_id IN (SELECT job_id FROM taken_over WHERE project = $1 AND labels @> $2))
) AS labelled
WHERE place <= $3
ORDER BY measured_at DESC
