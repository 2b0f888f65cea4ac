-- The holder of a lock may be a coordinator that hangs, and others would line up behind this wait.
BEGIN;
SET LOCAL lock_timeout = '15s'
