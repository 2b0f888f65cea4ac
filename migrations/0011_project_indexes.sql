-- no-transaction
-- Each statement runs by itself and blocks no job. A build that was cut off leaves an index that
-- cannot be used, so each is dropped first.
DROP INDEX CONCURRENTLY IF EXISTS live_jobs_queued_by_project;
CREATE INDEX CONCURRENTLY live_jobs_queued_by_project
    ON live_jobs (project, queue, priority DESC, turn, cost DESC, job_id) WHERE state = 'queued';

-- No index holds lease_expires_at or progress, so that heartbeats and reports update in place.
DROP INDEX CONCURRENTLY IF EXISTS live_jobs_running_by_project;
CREATE INDEX CONCURRENTLY live_jobs_running_by_project
    ON live_jobs (project, priority, started_at) WHERE state = 'running';

-- One index serves every mix of these four filters, since a list walks its few distinct prefixes.
DROP INDEX CONCURRENTLY IF EXISTS ended_jobs_top_level_by_project;
CREATE INDEX CONCURRENTLY ended_jobs_top_level_by_project
    ON ended_jobs (queue, kind, state, project, id) WHERE parent_id IS NULL;

DROP INDEX CONCURRENTLY IF EXISTS measurements_by_project;
CREATE INDEX CONCURRENTLY measurements_by_project
    ON measurements (project, benchmark, machine_class, metric, measured_at);
