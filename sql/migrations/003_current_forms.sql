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

-- The view gains what it takes to restore a copy of it exactly. An id alone may be another run's in another database,
-- if two runs have an identical file.
DROP VIEW labels;
CREATE VIEW labels AS
SELECT
    e.id,
    l.name,
    -- SQLite would round an integer beyond 64 bits, so that stays text
    CASE WHEN json_type(l.value) = 'integer' AND typeof(json_extract(l.value, '$')) = 'real'
        THEN l.value ELSE json_extract(l.value, '$') END AS value,
    l.note,
    l.producer,
    replace(l.type, 'huge ', '') AS value_type,
    json_array(s.run, s.split, f.name, e.position, e.output_hash) AS place
FROM label_values AS l
JOIN entries AS e ON e.ref = l.entry
JOIN steps AS s ON s.ref = e.step
JOIN files AS f ON f.ref = e.file;

UPDATE label_values SET type = 'boolean', value = CASE lower(value) WHEN '"yes"' THEN 'true' ELSE 'false' END
WHERE lower(value) IN ('"yes"', '"no"') AND name NOT IN ('ground_truth', 'reward_model.ground_truth');

-- rq reads this one, since a query may put a temporary view with more columns in front of `all_rollouts`.
CREATE VIEW records AS SELECT * FROM all_rollouts;
