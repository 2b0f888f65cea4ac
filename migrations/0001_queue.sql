-- States, outcomes, classes and roles are stored under their short API names.
-- Columns of type bytea that name a message hold its protobuf encoding.

CREATE TABLE tokens (
    id          uuid PRIMARY KEY,
    secret_hash bytea NOT NULL UNIQUE,
    name        text NOT NULL,
    role        text NOT NULL CHECK (role IN ('viewer', 'submitter', 'worker', 'admin')),
    created_at  timestamptz NOT NULL DEFAULT now(),
    expires_at  timestamptz,
    revoked_at  timestamptz
);

-- A row is written only once the blob is durable in the object store.
CREATE TABLE blobs (
    digest     bytea PRIMARY KEY,
    size       bigint NOT NULL,
    -- When someone last stored it or was told that it need not be stored.
    touched_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE workers (
    id            uuid PRIMARY KEY,
    token_id      uuid NOT NULL REFERENCES tokens,
    name          text NOT NULL,
    capabilities  bytea NOT NULL, -- Capabilities
    registered_at timestamptz NOT NULL DEFAULT now(),
    -- It counts as connected until then.
    expires_at    timestamptz NOT NULL,
    departed      boolean NOT NULL DEFAULT false
);

-- Every job. Claims and heartbeats never touch this table.
CREATE TABLE jobs (
    id                 uuid PRIMARY KEY,
    parent_id          uuid,
    -- The step of the parent that reads this job's outcome.
    parent_step        integer,
    kind               text NOT NULL,
    queue              text NOT NULL,
    labels             jsonb NOT NULL,
    idempotency_key    text,
    request            bytea NOT NULL, -- JobRequest, without its spec
    spec               bytea NOT NULL, -- JobSpec
    created_at         timestamptz NOT NULL DEFAULT now(),
    children           bigint NOT NULL DEFAULT 0,
    children_ended     bigint NOT NULL DEFAULT 0,
    children_succeeded bigint NOT NULL DEFAULT 0,
    -- NULL exactly while the job has a row in live_jobs.
    final_state        text CHECK (final_state IN ('succeeded', 'failed', 'cancelled')),
    ended_at           timestamptz,
    result             bytea, -- JobResult
    failure            bytea, -- Failure
    cached             boolean NOT NULL DEFAULT false
);
CREATE UNIQUE INDEX jobs_by_key ON jobs (idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX jobs_by_parent ON jobs (parent_id, id) WHERE parent_id IS NOT NULL;
CREATE INDEX jobs_top_level ON jobs (id) WHERE parent_id IS NULL;

-- The hot table: one narrow row for each job that has not ended.
CREATE TABLE live_jobs (
    job_id           uuid PRIMARY KEY,
    parent_id        uuid,
    root_id          uuid NOT NULL,
    state            text NOT NULL CHECK (state IN ('waiting', 'queued', 'running')),
    kind             text NOT NULL,
    queue            text NOT NULL,
    priority         integer NOT NULL,
    -- Its place in the fair order; see current_turn.
    turn             bigint NOT NULL,
    cost             double precision NOT NULL,
    slots            integer NOT NULL,
    memory_bytes     bigint NOT NULL,
    -- {"labels": {...}, "tools": [...]}, which a worker's offer must contain.
    needs            jsonb NOT NULL,
    timeout          interval NOT NULL,
    step             integer NOT NULL DEFAULT 0,
    continuation     bytea, -- JobSpec
    -- The number of the latest attempt: the fencing token.
    attempt          integer NOT NULL DEFAULT 0,
    -- Failed attempts in this step.
    failures         integer NOT NULL DEFAULT 0,
    -- While waiting: the time of the retry, or NULL to wait for children.
    retry_at         timestamptz,
    worker_id        uuid,
    started_at       timestamptz,
    lease_expires_at timestamptz,
    progress         bytea, -- Progress
    CHECK ((state = 'running') = (worker_id IS NOT NULL))
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_cost_delay = 0);
CREATE INDEX live_jobs_in_order ON live_jobs (queue, priority DESC, turn, cost DESC, job_id)
    WHERE state = 'queued';
-- No index holds lease_expires_at or progress, so that heartbeats and reports update in place.
CREATE INDEX live_jobs_running ON live_jobs (priority, started_at) WHERE state = 'running';
CREATE INDEX live_jobs_retrying ON live_jobs (retry_at) WHERE retry_at IS NOT NULL;
CREATE INDEX live_jobs_by_parent ON live_jobs (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX live_jobs_by_root ON live_jobs (root_id, turn) WHERE parent_id IS NOT NULL;

-- Attempts that have ended. A running one is described by its row in live_jobs.
CREATE TABLE attempts (
    job_id      uuid NOT NULL,
    number      integer NOT NULL,
    worker_id   uuid NOT NULL,
    worker_name text NOT NULL,
    started_at  timestamptz NOT NULL,
    ended_at    timestamptz NOT NULL DEFAULT clock_timestamp(),
    outcome     text NOT NULL,
    failure     bytea, -- Failure
    PRIMARY KEY (job_id, number)
);

CREATE TABLE log_lines (
    job_id    uuid NOT NULL,
    attempt   integer NOT NULL,
    line      integer NOT NULL,
    logged_at timestamptz NOT NULL DEFAULT now(),
    level     text NOT NULL,
    text      text NOT NULL,
    PRIMARY KEY (job_id, attempt, line)
);

CREATE TABLE cached_results (
    -- A digest of the spec, and of the versions of the engine and tools that ran it.
    key        bytea PRIMARY KEY,
    result     bytea NOT NULL, -- JobResult
    blobs      bytea[] NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

-- Fair share is start-time fair queueing. A top-level job takes the turn after the one now being
-- served, and its descendants take one turn each from there on. So every tree gets one job a turn,
-- however many it has queued, and the order can still be read straight from an index.
CREATE FUNCTION current_turn(of_queue text, of_priority integer) RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT coalesce(
        (SELECT turn FROM live_jobs
         WHERE state = 'running' AND priority = of_priority AND queue = of_queue
         ORDER BY started_at DESC LIMIT 1),
        (SELECT min(turn) FROM live_jobs
         WHERE state = 'queued' AND priority = of_priority AND queue = of_queue),
        -- An idle queue joins the others, since a worker may serve several.
        (SELECT turn FROM live_jobs
         WHERE state = 'running' AND priority = of_priority
         ORDER BY started_at DESC LIMIT 1),
        0)
$$;
