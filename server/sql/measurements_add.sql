-- For a job that has just ended.
INSERT INTO measurements (benchmark, machine_class, metric, measurement, job_id, labels, project)
SELECT measured.*, id, labels, project
FROM unnest($1::text[], $2::text[], $3::text[], $4::bytea[]) AS measured, ended_jobs WHERE id = $5
