-- Such a job takes up all the slots of whichever worker claims it.
ALTER TABLE live_jobs ADD COLUMN exclusive boolean NOT NULL DEFAULT false;
