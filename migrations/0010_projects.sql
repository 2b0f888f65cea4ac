-- A reader locks the view `jobs` and then its tables, as this does. The other order would deadlock.
LOCK jobs, tokens, measurements, blobs, kept_blobs;

-- Each new column has a constant default, so no table is rewritten, and all that is stored already
-- belongs to the default project.
CREATE TABLE projects (
    name              text COLLATE "C" PRIMARY KEY,
    max_running_slots bigint,
    max_queued_jobs   bigint
);
INSERT INTO projects (name) VALUES ('default');

-- A token without a role for the farm has NULL there, which a coordinator of 0.1.0 refuses.
ALTER TABLE tokens
    ALTER COLUMN role DROP NOT NULL,
    -- {"PROJECT": "ROLE", ...}
    ADD COLUMN project_roles jsonb NOT NULL DEFAULT '{}',
    -- Set for a person's sign-in.
    ADD COLUMN subject text;

ALTER TABLE live_jobs
    ADD COLUMN project text COLLATE "C" NOT NULL DEFAULT 'default',
    -- A token's id.
    ADD COLUMN submitter uuid,
    -- What its attempt counts for in its project's share, if that is not `slots`.
    ADD COLUMN held_slots integer;
ALTER TABLE ended_jobs
    ADD COLUMN project text COLLATE "C" NOT NULL DEFAULT 'default',
    ADD COLUMN submitter uuid;
ALTER TABLE measurements ADD COLUMN project text COLLATE "C" NOT NULL DEFAULT 'default';
-- Content is stored once. These have each uploaded it, and so may read it.
ALTER TABLE blobs ADD COLUMN projects text[] NOT NULL DEFAULT '{default}';
ALTER TABLE kept_blobs
    ADD COLUMN project text COLLATE "C" NOT NULL DEFAULT 'default',
    DROP CONSTRAINT kept_blobs_pkey,
    ADD PRIMARY KEY (project, digest);

CREATE OR REPLACE VIEW jobs AS
SELECT job_id AS id, root_id, parent_id, parent_step, state, queue, kind, labels, request, spec,
    created_at, children, children_ended, children_succeeded, progress, blobs,
    false AS ended, NULL::timestamptz AS ended_at, NULL::bytea AS result, NULL::bytea AS failure,
    false AS cached, traceparent, words, project, submitter
FROM live_jobs
UNION ALL
SELECT id, root_id, parent_id, parent_step, state, queue, kind, labels, request, spec,
    created_at, children, children, children_succeeded, NULL::bytea, blobs,
    true, ended_at, result, failure, cached, traceparent, words, project, submitter
FROM ended_jobs;

-- Each project's part of `activity`, which has the number of samples and the fleet's slots.
CREATE TABLE project_activity (
    minute    timestamptz,
    project   text COLLATE "C",
    succeeded bigint NOT NULL,
    failed    bigint NOT NULL,
    cancelled bigint NOT NULL,
    waits     bigint[] NOT NULL,
    queued    bigint NOT NULL,
    running   bigint NOT NULL,
    PRIMARY KEY (minute, project)
);
INSERT INTO project_activity
SELECT minute, 'default', succeeded, failed, cancelled, waits, queued, running FROM activity;

CREATE TABLE audit_events (
    id          uuid PRIMARY KEY,
    happened_at timestamptz NOT NULL DEFAULT now(),
    token_id    uuid,
    actor       text NOT NULL,
    action      text NOT NULL,
    target      text NOT NULL,
    projects    text[] NOT NULL,
    detail      text NOT NULL
);

-- Only coordinators of 0.1.0 write this from now on, so it tells whether one still runs.
UPDATE farm SET probed_at = '-infinity' WHERE NOT store_marked;

-- Turns share a project's workers between its trees, so each project has a clock of its own.
CREATE FUNCTION current_turn(of_project text, of_queue text, of_priority integer) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$ BEGIN
    RETURN coalesce(
        (SELECT turn FROM live_jobs
         WHERE state = 'running' AND project = of_project AND priority = of_priority AND queue = of_queue
         ORDER BY started_at DESC LIMIT 1),
        (SELECT turn FROM live_jobs
         WHERE state = 'queued' AND project = of_project AND priority = of_priority AND queue = of_queue
         ORDER BY turn LIMIT 1),
        -- An idle queue joins the others, since a worker may serve several.
        (SELECT turn FROM live_jobs
         WHERE state = 'running' AND project = of_project AND priority = of_priority
         ORDER BY started_at DESC LIMIT 1),
        0);
END $$;

-- Coordinators of 0.1.0 call this one until they are replaced.
CREATE OR REPLACE FUNCTION current_turn(of_queue text, of_priority integer) RETURNS bigint
LANGUAGE sql STABLE AS $$ SELECT current_turn('default', of_queue, of_priority) $$;

CREATE FUNCTION running_slots(of_project text) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$ BEGIN
    RETURN (SELECT coalesce(sum(coalesce(held_slots, slots)), 0) FROM live_jobs
            WHERE state = 'running' AND project = of_project);
END $$;

-- The same, and no other claim can add to it until this transaction ends. Being volatile, it counts
-- with a new snapshot, which has the claim that it waited for.
CREATE FUNCTION lock_running_slots(of_project text) RETURNS bigint
LANGUAGE plpgsql VOLATILE AS $$ BEGIN
    PERFORM pg_advisory_xact_lock(1802071151, hashtext(of_project));
    RETURN (SELECT running_slots(of_project));
END $$;
