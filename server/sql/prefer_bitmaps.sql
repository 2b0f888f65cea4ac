-- Leaves the planner no way to walk all of history in order.
SET LOCAL enable_indexscan = off
