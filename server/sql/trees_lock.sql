-- Locks stripes of trees, in the order given: exclusively ($2) to cancel, shared to end attempts. So
-- a cancel sees every child, and cannot deadlock with a child that is updating its parent.
SELECT count(CASE WHEN $2 THEN pg_advisory_xact_lock(1802071150, stripe)
    ELSE pg_advisory_xact_lock_shared(1802071150, stripe) END)
FROM unnest($1::integer[]) AS stripe
