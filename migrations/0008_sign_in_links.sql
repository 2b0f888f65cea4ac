-- Each is traded for a session, once.
CREATE TABLE sign_in_links (
    secret_hash bytea PRIMARY KEY,
    token_id    uuid NOT NULL REFERENCES tokens,
    expires_at  timestamptz NOT NULL
);

-- Until now a link held a session, so any of these may be in a log file.
DELETE FROM sessions;
