-- A matrix with these labels took over the result of an earlier one's row. Like the measurements, these
-- outlast both jobs.
CREATE TABLE taken_over (
    project text COLLATE "C" NOT NULL,
    labels  jsonb NOT NULL,
    job_id  uuid NOT NULL
);
