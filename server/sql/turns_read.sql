-- The virtual time (`turn`) after which new jobs of project $4 go, in each queue and priority. $3 is
-- the root of their tree, if any.
SELECT greatest(
    current_turn($4, queue, priority),
    (SELECT turn FROM live_jobs WHERE root_id = $3::uuid AND parent_id IS NOT NULL
     ORDER BY turn DESC LIMIT 1)
)
FROM unnest($1::text[], $2::integer[]) WITH ORDINALITY AS levels (queue, priority, place)
ORDER BY place
