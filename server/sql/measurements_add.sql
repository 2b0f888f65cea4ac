-- For a job that has just ended.
INSERT INTO measurements (benchmark, machine_class, metric, measurement, job_id, labels)
SELECT *, $5::uuid, (SELECT labels FROM ended_jobs WHERE id = $5)
FROM unnest($1::text[], $2::text[], $3::text[], $4::bytea[])
