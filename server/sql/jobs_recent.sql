-- The oldest of the last 5,000 ended jobs before id $1, if there are that many.
SELECT id FROM ended_jobs WHERE id < $1 ORDER BY id DESC OFFSET 4999 LIMIT 1
