-- Steps through the index from one series to the next, and so reads none of their history.
WITH RECURSIVE series AS (
    (
        SELECT benchmark, machine_class, metric FROM measurements
        WHERE project = $5 AND (benchmark, machine_class, metric) >= ($1, $2, $3)
        ORDER BY 1, 2, 3 LIMIT 1
    )
    UNION ALL
    SELECT next.* FROM series, LATERAL (
        SELECT benchmark, machine_class, metric FROM measurements
        WHERE project = $5 AND (benchmark, machine_class, metric) > (series.benchmark, series.machine_class, series.metric)
        ORDER BY 1, 2, 3 LIMIT 1
    ) AS next
)
SELECT latest.* FROM (SELECT * FROM series LIMIT $4) AS series, LATERAL (
    SELECT job_id, measured_at, labels, measurement FROM measurements
    WHERE project = $5 AND (benchmark, machine_class, metric) = (series.benchmark, series.machine_class, series.metric)
    ORDER BY measured_at DESC LIMIT 1
) AS latest
ORDER BY series.benchmark, series.machine_class, series.metric
