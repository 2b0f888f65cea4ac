-- The jobs whose idempotency keys are $1 and then a number.
SELECT job_id FROM idempotency_keys WHERE key > $1 AND key < $1 || ':' ORDER BY job_id
