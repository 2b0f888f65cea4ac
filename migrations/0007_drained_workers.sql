-- A worker's id is new for each process, so its name is what carries a drain over a restart.
CREATE TABLE drained_workers (name text PRIMARY KEY);
INSERT INTO drained_workers SELECT DISTINCT name FROM workers WHERE draining;
