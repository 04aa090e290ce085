-- Rows from format 1 had only the byte ranges that the model didn't write. They get their parts, as all others have.
UPDATE outputs SET parts = rq_parts_of(CAST(output AS BLOB), parts)
WHERE typeof(parts) = 'text' OR (parts ISNULL AND typeof(output) = 'text');

-- Summaries are made anew after a migration, so `state.summary_version` is no longer read.
DELETE FROM summaries;

-- Ingest reviews new entries together with the rest of their folder, and notes here how far it has come.
ALTER TABLE state ADD COLUMN last_reviewed INTEGER NOT NULL DEFAULT 0;
CREATE INDEX files_by_home ON files (home);

-- The data sets that runs were trained on. A rollout points at its prompt's row, if exactly one fits.
CREATE TABLE training_sets (
    ref INTEGER PRIMARY KEY AUTOINCREMENT,
    path TEXT NOT NULL,
    checksum TEXT NOT NULL,
    fields TEXT NOT NULL              -- JSON: each field's keys, its types, and whether it has long values
);
CREATE TABLE training_set_uses (
    run TEXT NOT NULL,
    training_set INTEGER NOT NULL REFERENCES training_sets,
    PRIMARY KEY (run, training_set)
);
CREATE TABLE training_rows (
    ref INTEGER PRIMARY KEY AUTOINCREMENT,
    training_set INTEGER NOT NULL REFERENCES training_sets,
    position INTEGER NOT NULL,        -- from 0
    content INTEGER,                  -- a hash that identical rows share; NULL if they may differ in an image
    may_be_drawn INTEGER,             -- it is one of several rows that fit a prompt
    ground_truth TEXT,                -- JSON, as are the rest
    narrow TEXT NOT NULL,             -- the row without its long values
    messages TEXT NOT NULL,           -- the prompt as it is compared: its question, earlier user turns, other turns
    whole TEXT NOT NULL
);
CREATE INDEX training_rows_by_set ON training_rows (training_set);
ALTER TABLE entries ADD COLUMN training_row INTEGER REFERENCES training_rows;

-- What a judge was asked, so that two questions never share a name.
ALTER TABLE label_values ADD COLUMN question TEXT;

-- The dump's own advantage is NaN, infinite or huge, so none is computed in its place.
ALTER TABLE entries ADD COLUMN has_nonfinite_advantage INTEGER;
CREATE INDEX entries_with_nonfinite_advantage ON entries (step) WHERE has_nonfinite_advantage;
DROP VIEW rollouts;
DROP VIEW all_rollouts;
CREATE VIEW all_rollouts AS
SELECT
    e.id,
    s.run,
    s.split,
    s.step,
    e.score,
    e.request_id,
    g.id AS group_id,
    CASE WHEN p.has_input THEN substr(p.id, 1, 16) END AS prompt_id,
    CASE WHEN e.has_nonfinite_advantage ISNULL
        THEN coalesce(e.advantage, (e.score - g.score_mean) / (g.score_std + 1e-6)) END AS advantage,
    p.input,
    o.output,
    -- SQLite would round an integer beyond 64 bits, so that stays text
    (
        SELECT CASE WHEN json_type(truth) = 'integer' AND typeof(json_extract(truth, '$')) = 'real'
            THEN truth ELSE json_extract(truth, '$') END
        FROM (SELECT coalesce(p.ground_truth, (SELECT ground_truth FROM training_rows WHERE ref = e.training_row)) AS truth)
    ) AS ground_truth,
    e.stop_reason,
    e.tokens,
    e.chars,
    e.repetition,
    f.path AS source,
    e.position,
    -- An array in `bulk` has the pieces of `extra`: texts, and [side, start, size, is_escaped] in the output or input
    CASE WHEN substr(b.extra, 1, 1) = '[' THEN (
        SELECT group_concat(CASE
            WHEN type = 'text' THEN value
            WHEN json_extract(value, '$[3]') THEN CAST(substr(
                CASE WHEN json_extract(value, '$[0]') THEN asked ELSE said END,
                json_extract(value, '$[1]'), json_extract(value, '$[2]')
            ) AS TEXT)
            ELSE substr(substr(json_quote(CAST(substr(
                CASE WHEN json_extract(value, '$[0]') THEN asked ELSE said END,
                json_extract(value, '$[1]'), json_extract(value, '$[2]')
            ) AS TEXT)), 2), -1, -2000000000)
        END, '')
        FROM (SELECT CAST(o.output AS BLOB) AS said, CAST(p.input AS BLOB) AS asked LIMIT 1)
        CROSS JOIN json_each(b.extra)
    ) ELSE coalesce(b.extra, e.extra) END AS extra
FROM entries AS e
JOIN steps AS s ON s.ref = e.step
LEFT JOIN files AS f ON f.ref = e.file
LEFT JOIN prompts AS p ON p.ref = e.prompt
LEFT JOIN groups AS g ON g.ref = e.grp AND NOT g.void
LEFT JOIN outputs AS o ON o.ref = e.ref
LEFT JOIN bulk AS b ON b.ref = e.ref;

CREATE VIEW rollouts AS SELECT * FROM all_rollouts WHERE instr(run, '~') = 0;

-- A score or advantage beyond 1e50 is null from now on, as an infinite one is, and its value is kept in `extra`.
INSERT INTO changed_groups SELECT DISTINCT grp FROM entries WHERE abs(score) > 1e50 AND grp NOTNULL;
UPDATE entries SET extra = json_insert(extra, '$.score', score), score = NULL WHERE abs(score) > 1e50;
UPDATE entries SET extra = json_insert(extra, '$.advantage', advantage), advantage = NULL, has_nonfinite_advantage = 1
WHERE abs(advantage) > 1e50;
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
    json_array(s.run, s.split, f.name, e.position, e.output_hash) AS place,
    l.question
FROM label_values AS l
JOIN entries AS e ON e.ref = l.entry
JOIN steps AS s ON s.ref = e.step
JOIN files AS f ON f.ref = e.file;

UPDATE label_values SET type = 'boolean', value = CASE lower(value) WHEN '"yes"' THEN 'true' ELSE 'false' END
WHERE lower(value) IN ('"yes"', '"no"') AND name NOT IN ('ground_truth', 'reward_model.ground_truth');

-- The last answer that the model marked, and whether it equals the ground truth. -1 waits for Math-Verify.
ALTER TABLE entries ADD COLUMN final_answer TEXT;
ALTER TABLE entries ADD COLUMN answer_matches INTEGER;
CREATE INDEX entries_with_undecided_answer ON entries (answer_matches) WHERE answer_matches < 0;

-- rq reads this one, since a query may put a temporary view with more columns in front of `all_rollouts`.
CREATE VIEW records AS SELECT * FROM all_rollouts;

-- Each metric log, and how far it has been read.
CREATE TABLE logs (
    ref INTEGER PRIMARY KEY AUTOINCREMENT,
    path TEXT NOT NULL,
    reader TEXT NOT NULL,
    is_replaced INTEGER NOT NULL,     -- the file has other content now, as after a resume that emptied it
    signature TEXT,
    fingerprint TEXT NOT NULL,
    cursor TEXT NOT NULL,
    named_run TEXT,                   -- by --run
    run TEXT,                         -- NULL if it doesn't fit the dumps beside it
    step_offset INTEGER NOT NULL      -- added to its steps, it gives those of the dumps
);
CREATE INDEX logs_by_path ON logs (path);
CREATE INDEX logs_by_run ON logs (run);

CREATE TABLE metric_names (ref INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);

CREATE TABLE metric_values (
    log INTEGER NOT NULL REFERENCES logs,
    name INTEGER NOT NULL REFERENCES metric_names,
    step INTEGER NOT NULL,
    value REAL,                       -- NULL is NaN, which SQLite can't hold
    PRIMARY KEY (log, name, step)
) WITHOUT ROWID;

-- Of several logs with a value for one step, the one that was found last wins.
CREATE VIEW metrics AS
SELECT run, step, name, value FROM (
    SELECT l.run, v.step + l.step_offset AS step, n.name, v.value, max(l.ref)
    FROM logs AS l
    JOIN metric_values AS v ON v.log = l.ref
    JOIN metric_names AS n ON n.ref = v.name
    WHERE instr(l.run, '~') = 0
    GROUP BY 1, 2, 3
);
