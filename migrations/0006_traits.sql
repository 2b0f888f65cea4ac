-- One index for all of a search's filters, which then meet in the index and not in the table.
DROP INDEX ended_jobs_by_words, ended_jobs_by_labels, ended_jobs_unsuccessful;
-- Every search reads the whole list of pending entries, so it is kept short.
CREATE INDEX ended_jobs_by_traits ON ended_jobs
    USING gin (array_to_tsvector(words), labels jsonb_path_ops, (ARRAY[state, kind, '/' || queue]))
    WITH (gin_pending_list_limit = 256)
    WHERE parent_id IS NULL AND (words IS NOT NULL OR labels IS NOT NULL);
