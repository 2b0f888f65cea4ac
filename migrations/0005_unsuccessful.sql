-- A search for a common word among the jobs that failed would otherwise read every job with that word.
CREATE INDEX ended_jobs_unsuccessful ON ended_jobs (state, id) WHERE parent_id IS NULL AND state <> 'succeeded';
