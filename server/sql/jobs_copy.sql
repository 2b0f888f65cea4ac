COPY live_jobs (
    job_id, root_id, parent_id, parent_step, priority, turn, cost, memory_bytes, timeout, slots,
    queue, kind, labels, needs, request, spec, cache_digest, blobs, traceparent, words, exclusive,
    project, submitter
) FROM STDIN (FORMAT binary)
