-- A browser holds one of these in place of its token. It ends with the token, if not before.
CREATE TABLE sessions (
    secret_hash bytea PRIMARY KEY,
    token_id    uuid NOT NULL REFERENCES tokens,
    expires_at  timestamptz NOT NULL
);

CREATE TABLE pools (
    name         text COLLATE "C" PRIMARY KEY,
    capabilities bytea NOT NULL -- Capabilities
);

ALTER TABLE workers
    ADD COLUMN pool text COLLATE "C",
    -- It is dealt no new jobs.
    ADD COLUMN draining boolean NOT NULL DEFAULT false;

ALTER TABLE live_jobs
    -- When it was last queued, unless that was at its creation.
    ADD COLUMN queued_at timestamptz,
    ADD COLUMN traceparent text,
    -- What a search can find it by; see queue/search.rs.
    ADD COLUMN words text[];

ALTER TABLE ended_jobs ADD COLUMN traceparent text, ADD COLUMN words text[];

-- One index serves every mix of these three filters, since a list walks its few distinct prefixes.
DROP INDEX ended_jobs_top_level;
CREATE INDEX ended_jobs_top_level ON ended_jobs (queue, kind, state, id) WHERE parent_id IS NULL;
CREATE INDEX ended_jobs_unsuccessful_children ON ended_jobs (parent_id, id)
    WHERE parent_id IS NOT NULL AND state <> 'succeeded';
-- Every search reads the whole list of pending entries, so it is kept short.
CREATE INDEX ended_jobs_by_words ON ended_jobs USING gin (array_to_tsvector(words))
    WITH (gin_pending_list_limit = 256) WHERE parent_id IS NULL AND words IS NOT NULL;
CREATE INDEX ended_jobs_by_labels ON ended_jobs USING gin (labels jsonb_path_ops)
    WITH (gin_pending_list_limit = 256) WHERE parent_id IS NULL AND labels IS NOT NULL;

CREATE OR REPLACE VIEW jobs AS
SELECT job_id AS id, root_id, parent_id, parent_step, state, queue, kind, labels, request, spec,
    created_at, children, children_ended, children_succeeded, progress, blobs,
    false AS ended, NULL::timestamptz AS ended_at, NULL::bytea AS result, NULL::bytea AS failure,
    false AS cached, traceparent, words
FROM live_jobs
UNION ALL
SELECT id, root_id, parent_id, parent_step, state, queue, kind, labels, request, spec,
    created_at, children, children, children_succeeded, NULL::bytea, blobs,
    true, ended_at, result, failure, cached, traceparent, words
FROM ended_jobs;

-- For charts. Every coordinator adds what it has seen to the current minute.
CREATE TABLE activity (
    minute     timestamptz PRIMARY KEY,
    succeeded  bigint NOT NULL,
    failed     bigint NOT NULL,
    cancelled  bigint NOT NULL,
    -- A histogram; see queue/activity.rs.
    waits      bigint[] NOT NULL,
    -- The rest are sums over this many samples.
    samples    bigint NOT NULL,
    queued     bigint NOT NULL,
    running    bigint NOT NULL,
    busy_slots bigint NOT NULL,
    slots      bigint NOT NULL
);

-- Retention leaves these, so that a benchmark's history outlasts its jobs.
CREATE TABLE measurements (
    benchmark     text COLLATE "C" NOT NULL,
    machine_class text COLLATE "C" NOT NULL,
    metric        text COLLATE "C" NOT NULL,
    measured_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    job_id        uuid NOT NULL,
    labels        jsonb,
    measurement   bytea NOT NULL -- Measurement
);
CREATE INDEX measurements_in_order ON measurements (benchmark, machine_class, metric, measured_at);
