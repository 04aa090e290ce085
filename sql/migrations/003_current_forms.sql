-- Rows from format 1 had only the byte ranges that the model didn't write. They get their parts, as all others have.
UPDATE outputs SET parts = rq_parts_of(CAST(output AS BLOB), parts)
WHERE typeof(parts) = 'text' OR (parts ISNULL AND typeof(output) = 'text');

-- Summaries are made anew after a migration, so `state.summary_version` is no longer read.
DELETE FROM summaries;

-- A score or advantage beyond 1e50 is null from now on, as an infinite one is, and its value is kept in `extra`.
INSERT INTO changed_groups SELECT DISTINCT grp FROM entries WHERE abs(score) > 1e50 AND grp NOTNULL;
UPDATE entries SET extra = json_insert(extra, '$.score', score), score = NULL WHERE abs(score) > 1e50;
UPDATE entries SET extra = json_insert(extra, '$.advantage', advantage), advantage = NULL WHERE abs(advantage) > 1e50;
UPDATE label_values SET type = 'huge number' WHERE type = 'number' AND abs(json_extract(value, '$')) > 1e50;

-- The slime reader counts samples under another key of its cursor now, so a file that was only half read starts over.
UPDATE files SET reader_version = 0 WHERE reader = 'slime' AND signature ISNULL;
