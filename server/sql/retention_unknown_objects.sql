-- Those of $1 that the database has no row for. An object has one from before it is written until
-- after it is deleted, and one statement sees it in either table.
SELECT listed.name FROM unnest($1::text[]) AS listed (name)
WHERE NOT EXISTS (SELECT FROM blobs WHERE blobs.object = listed.name)
    AND NOT EXISTS (SELECT FROM loose_objects WHERE loose_objects.object = listed.name)
