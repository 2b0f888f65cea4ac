SELECT idempotency_key, id, request, spec FROM jobs WHERE idempotency_key = ANY($1)
