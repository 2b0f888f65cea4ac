-- Facts about the farm as a whole, in one row.
CREATE TABLE farm (
    only_row        boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    id              uuid NOT NULL DEFAULT gen_random_uuid(),
    -- The store holds this farm's marker, so a store without it is the wrong one.
    store_marked    boolean NOT NULL DEFAULT false,
    -- A coordinator that does not know this migration must not serve. A migration raises it only
    -- if it breaks older coordinators; otherwise they carry on through a rolling upgrade.
    needs_migration bigint NOT NULL DEFAULT 2,
    probed_at       timestamptz NOT NULL DEFAULT now(),
    collected_at    timestamptz NOT NULL DEFAULT now()
);
INSERT INTO farm DEFAULT VALUES;

-- Each upload writes an object of its own, and no name is used twice. So no upload can overwrite a
-- recorded blob, and no deletion, however late, can hit a later upload of the same content.
ALTER TABLE blobs ADD COLUMN object text;
UPDATE blobs SET object = format('sha256/%s/%s', left(encode(digest, 'hex'), 2), encode(digest, 'hex'));
ALTER TABLE blobs ALTER COLUMN object SET NOT NULL;

-- The objects that are not recorded blobs: uploads under way, and what is waiting to be deleted.
-- An object moves between this table and `blobs` in one statement.
CREATE TABLE loose_objects (
    object       text PRIMARY KEY,
    digest       bytea NOT NULL,
    size         bigint NOT NULL,
    -- Who may go on with a direct upload; NULL for one through a coordinator.
    token_id     uuid,
    -- For an upload in parts: the store's id for it, the size of a part, and their receipts.
    multipart_id text,
    part_size    bigint,
    etags        text[],
    active_at    timestamptz NOT NULL DEFAULT now(),
    -- Never becomes false again.
    discarded    boolean NOT NULL DEFAULT false
);
