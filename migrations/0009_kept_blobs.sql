-- Blobs that someone stored for their own sake. Retention spares them until they are released.
CREATE TABLE kept_blobs (
    digest  bytea PRIMARY KEY,
    size    bigint NOT NULL,
    name    text NOT NULL,
    kept_at timestamptz NOT NULL DEFAULT now()
);
