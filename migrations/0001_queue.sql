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
    expires_at    timestamptz NOT NULL
);

CREATE TABLE paused_queues (
    name      text COLLATE "C" PRIMARY KEY,
    paused_at timestamptz NOT NULL DEFAULT now()
);

-- The hot table. A job is a row here until it ends, and then a row in ended_jobs, so a job that
-- succeeds at once costs one insert, one update and one move, and history slows no claim.
CREATE TABLE live_jobs (
    job_id             uuid PRIMARY KEY,
    root_id            uuid NOT NULL,
    parent_id          uuid,
    -- The step of the parent that reads this job's outcome.
    parent_step        integer,
    priority           integer NOT NULL,
    -- Its place in the fair order; see current_turn.
    turn               bigint NOT NULL,
    cost               double precision NOT NULL,
    memory_bytes       bigint NOT NULL,
    timeout            interval NOT NULL,
    created_at         timestamptz NOT NULL DEFAULT now(),
    slots              integer NOT NULL,
    step               integer NOT NULL DEFAULT 0,
    -- The number of the latest attempt: the fencing token.
    attempt            integer NOT NULL DEFAULT 0,
    -- Failed attempts in this step.
    failures           integer NOT NULL DEFAULT 0,
    -- Set exactly while it is running.
    worker_id          uuid,
    started_at         timestamptz,
    lease_expires_at   timestamptz,
    -- While waiting: the time of the retry, or NULL to wait for children.
    retry_at           timestamptz,
    children           integer NOT NULL DEFAULT 0,
    children_ended     integer NOT NULL DEFAULT 0,
    children_succeeded integer NOT NULL DEFAULT 0,
    -- waiting, queued or running.
    state              text COLLATE "C" NOT NULL DEFAULT 'queued',
    queue              text COLLATE "C" NOT NULL,
    kind               text COLLATE "C" NOT NULL,
    labels             jsonb,
    -- {"labels": {...}, "tools": [...]}, which a worker's offer must contain.
    needs              jsonb,
    request            bytea NOT NULL, -- JobRequest, without its spec
    spec               bytea NOT NULL, -- JobSpec
    -- Set while the result of the current step may be cached.
    cache_digest       bytea,
    -- The digests of its inputs.
    blobs              bytea[],
    continuation       bytea, -- JobSpec
    continuation_kind  text COLLATE "C",
    progress           bytea, -- Progress
    -- The workers that keep room for it, and when the first began to; see jobs_claim.sql.
    holders            uuid[],
    held_since         timestamptz
) WITH (autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);
CREATE INDEX live_jobs_in_order ON live_jobs (queue, priority DESC, turn, cost DESC, job_id)
    WHERE state = 'queued';
-- No index holds lease_expires_at or progress, so that heartbeats and reports update in place.
CREATE INDEX live_jobs_running ON live_jobs (priority, started_at) WHERE state = 'running';
CREATE INDEX live_jobs_retrying ON live_jobs (retry_at) WHERE retry_at IS NOT NULL;
CREATE INDEX live_jobs_by_parent ON live_jobs (parent_id, job_id) WHERE parent_id IS NOT NULL;
CREATE INDEX live_jobs_by_root ON live_jobs (root_id, turn) WHERE parent_id IS NOT NULL;

-- History. A row never changes.
CREATE TABLE ended_jobs (
    id                 uuid PRIMARY KEY,
    root_id            uuid NOT NULL,
    parent_id          uuid,
    created_at         timestamptz NOT NULL,
    ended_at           timestamptz NOT NULL,
    -- These four describe the attempt that succeeded, if one did.
    started_at         timestamptz,
    worker_id          uuid,
    attempt            integer,
    worker_name        text,
    parent_step        integer,
    children           integer NOT NULL,
    children_succeeded integer NOT NULL,
    cached             boolean NOT NULL,
    -- succeeded, failed or cancelled.
    state              text COLLATE "C" NOT NULL,
    queue              text COLLATE "C" NOT NULL,
    kind               text COLLATE "C" NOT NULL,
    labels             jsonb,
    request            bytea NOT NULL, -- JobRequest, without its spec
    spec               bytea NOT NULL, -- JobSpec
    result             bytea, -- JobResult
    failure            bytea, -- Failure
    -- The digests of its inputs and its result's files.
    blobs              bytea[]
);
CREATE INDEX ended_jobs_by_parent ON ended_jobs (parent_id, id) WHERE parent_id IS NOT NULL;
CREATE INDEX ended_jobs_top_level ON ended_jobs (id) WHERE parent_id IS NULL;

CREATE VIEW jobs AS
SELECT job_id AS id, root_id, parent_id, parent_step, state, queue, kind, labels, request, spec,
    created_at, children, children_ended, children_succeeded, progress, blobs,
    false AS ended, NULL::timestamptz AS ended_at, NULL::bytea AS result, NULL::bytea AS failure,
    false AS cached
FROM live_jobs
UNION ALL
SELECT id, root_id, parent_id, parent_step, state, queue, kind, labels, request, spec,
    created_at, children, children, children_succeeded, NULL::bytea, blobs,
    true, ended_at, result, failure, cached
FROM ended_jobs;

CREATE TABLE idempotency_keys (
    key    text COLLATE "C" PRIMARY KEY,
    job_id uuid NOT NULL UNIQUE
);

-- The attempts that are over and did not end their job with success.
CREATE TABLE earlier_attempts (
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

CREATE VIEW attempts AS
SELECT * FROM earlier_attempts
UNION ALL
SELECT job_id, attempt, worker_id, coalesce((SELECT name FROM workers WHERE id = worker_id), ''),
    started_at, NULL, 'running', NULL
FROM live_jobs WHERE worker_id IS NOT NULL
UNION ALL
SELECT id, attempt, worker_id, worker_name, started_at, ended_at,
    CASE WHEN cached THEN 'cached' ELSE 'succeeded' END, NULL
FROM ended_jobs WHERE worker_id IS NOT NULL;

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
    checksum   bytea NOT NULL,
    blobs      bytea[] NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

-- Fair share is start-time fair queueing. A top-level job takes the turn after the one now being
-- served, and its descendants take one turn each from there on. So every tree gets one job a turn,
-- however many it has queued, and the order can still be read straight from an index.
CREATE FUNCTION current_turn(of_queue text, of_priority integer) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$ BEGIN
    RETURN coalesce(
        (SELECT turn FROM live_jobs
         WHERE state = 'running' AND priority = of_priority AND queue = of_queue
         ORDER BY started_at DESC LIMIT 1),
        (SELECT turn FROM live_jobs
         WHERE state = 'queued' AND priority = of_priority AND queue = of_queue
         ORDER BY turn LIMIT 1),
        -- An idle queue joins the others, since a worker may serve several.
        (SELECT turn FROM live_jobs
         WHERE state = 'running' AND priority = of_priority
         ORDER BY started_at DESC LIMIT 1),
        0);
END $$;
