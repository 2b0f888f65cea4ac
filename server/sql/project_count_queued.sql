-- It counts no further than $2.
SELECT count(*) FROM (SELECT FROM live_jobs WHERE state = 'queued' AND project = $1 LIMIT $2) AS queued
