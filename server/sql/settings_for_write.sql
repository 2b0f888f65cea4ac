-- The holder of a lock may be a coordinator that hangs, and others would queue behind this wait.
SET LOCAL lock_timeout = '15s'
