-- no-transaction
-- Each statement runs by itself, blocks no job, and is safe to repeat.
DROP INDEX CONCURRENTLY IF EXISTS ended_jobs_failed_last;
CREATE INDEX CONCURRENTLY ended_jobs_failed_last ON ended_jobs (project, ended_at) WHERE state = 'failed';

DROP INDEX CONCURRENTLY IF EXISTS ended_jobs_failed_children;
CREATE INDEX CONCURRENTLY ended_jobs_failed_children ON ended_jobs
    USING gin (array_to_tsvector(words), labels jsonb_path_ops) WITH (gin_pending_list_limit = 256)
    WHERE parent_id IS NOT NULL AND state = 'failed';

-- It keeps a search away from the pages that hold only older jobs, and costs an insert next to nothing.
DROP INDEX CONCURRENTLY IF EXISTS ended_jobs_by_page;
CREATE INDEX CONCURRENTLY ended_jobs_by_page ON ended_jobs USING brin (id) WITH (pages_per_range = 32);

-- A search finds a job by the words of its failure, whose message starts at the fifth byte. This
-- takes the ASCII ones, without the codes of colours.
UPDATE ended_jobs
SET words = words || ARRAY(
    SELECT DISTINCT left(word, 64) FROM regexp_split_to_table(
        lower(encode(substring(failure FROM 5 FOR 2000), 'escape') COLLATE "C"),
        '(?:\\[0-7]{3}|\033\[[0-9;]*m|[^a-z0-9])+'
    ) AS word
    WHERE word <> ''
)
WHERE state = 'failed' AND failure IS NOT NULL;
