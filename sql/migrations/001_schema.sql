-- The views `rollouts` and `all_rollouts` are the stable interface. The tables are rq's own and may change.
-- A `ref` is an internal row number; an `id` is the hexadecimal id that people see.

CREATE TABLE state (
    last_entry INTEGER NOT NULL,      -- refs are never reused: the word index would take a new row for an old one
    indexed_entry INTEGER NOT NULL,   -- the word index holds every output and prompt up to these refs
    indexed_prompt INTEGER NOT NULL
);
INSERT INTO state VALUES (0, 0, 0);

-- Each dump, and how far it has been read.
CREATE TABLE files (
    ref INTEGER PRIMARY KEY AUTOINCREMENT,
    path TEXT NOT NULL,
    name TEXT NOT NULL,
    attempt INTEGER NOT NULL,         -- 0 while current; N once replaced by the path's Nth rewrite
    run TEXT NOT NULL,
    split TEXT NOT NULL,
    root TEXT,                        -- the folder that the run is named after; NULL if it was named by hand
    home TEXT NOT NULL,               -- the file's folder, with the writer's own step folders as *
    reader TEXT NOT NULL,
    options TEXT NOT NULL,
    inode TEXT NOT NULL,
    signature TEXT,                   -- size and times when last read to its end
    fingerprint TEXT NOT NULL,        -- of what was read, to tell a file that grew from one that was rewritten
    cursor TEXT NOT NULL,             -- the reader's own note of where to go on
    position INTEGER NOT NULL,
    unfinished INTEGER NOT NULL,
    filler INTEGER NOT NULL,
    notes TEXT NOT NULL,
    tokenizer TEXT
);
CREATE INDEX files_by_path ON files (path);
CREATE INDEX files_by_name ON files (name);
CREATE INDEX files_by_inode ON files (inode);

-- Options that were given with a folder, for the files that appear in it later.
CREATE TABLE folders (path TEXT PRIMARY KEY, options TEXT NOT NULL);

CREATE TABLE problems (
    file INTEGER NOT NULL REFERENCES files,
    kind TEXT NOT NULL,               -- rejected or replaced
    line INTEGER NOT NULL,
    detail TEXT NOT NULL
);
CREATE INDEX problems_by_file ON problems (file);

CREATE TABLE steps (
    ref INTEGER PRIMARY KEY,
    run TEXT NOT NULL,
    split TEXT NOT NULL,
    step INTEGER
);
CREATE UNIQUE INDEX steps_by_name ON steps (run, split, step);

-- A cache of what `steps`, `info` and `check` need. A step that has changed has no row until ingest gets to it.
CREATE TABLE summaries (
    step INTEGER PRIMARY KEY REFERENCES steps,
    health TEXT NOT NULL,
    fields TEXT NOT NULL,
    chars_p50 REAL,
    chars_p95 REAL,
    empty INTEGER,
    lengths TEXT NOT NULL
);

CREATE TABLE prompts (
    ref INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    has_input INTEGER NOT NULL,
    input TEXT,
    ground_truth TEXT                 -- JSON
);

CREATE TABLE groups (
    ref INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    step INTEGER NOT NULL REFERENCES steps,
    key TEXT NOT NULL,
    input_hash INTEGER,               -- set where the dump has no key and equal prompts stand in for one
    void INTEGER NOT NULL DEFAULT 0,  -- too many rows share that input for this to be a group
    prompt INTEGER REFERENCES prompts,
    entries INTEGER NOT NULL DEFAULT 0,
    rollouts INTEGER NOT NULL DEFAULT 0,
    scored INTEGER NOT NULL DEFAULT 0,
    solved INTEGER NOT NULL DEFAULT 0,
    distinct_outputs INTEGER,
    uniform INTEGER NOT NULL DEFAULT 0,
    score_mean REAL,
    score_std REAL
);
CREATE UNIQUE INDEX groups_by_key ON groups (step, key);
CREATE INDEX groups_by_input ON groups (step, input_hash) WHERE input_hash IS NOT NULL;
CREATE INDEX groups_by_id ON groups (id);

-- A row per record, narrow so that filters and sorts never page through text.
CREATE TABLE entries (
    ref INTEGER PRIMARY KEY,
    file INTEGER NOT NULL REFERENCES files,
    step INTEGER NOT NULL REFERENCES steps,
    prompt INTEGER NOT NULL REFERENCES prompts,
    grp INTEGER REFERENCES groups,
    id TEXT NOT NULL UNIQUE,
    position INTEGER NOT NULL,
    score REAL,
    advantage REAL,                   -- the dump's own
    request_id TEXT,
    request_key TEXT,                 -- in lower case, without hyphens
    stop_reason TEXT,
    truncated INTEGER,                -- NULL where the dump doesn't say how a rollout ended
    tokens INTEGER,
    chars INTEGER,
    repetition REAL,
    output_hash INTEGER,
    episode INTEGER,
    turn INTEGER,
    twin INTEGER,                     -- shared by a writer's copies of one rollout; the highest rank is kept
    twin_rank INTEGER,
    lead INTEGER,                     -- in an episode of several rows: its last row, which stands for it...
    opening_prompt INTEGER,           -- ...and holds the prompt of its first
    extra TEXT NOT NULL               -- JSON, with bulky values emptied
);
CREATE INDEX entries_by_step ON entries (step, score);
CREATE INDEX entries_by_file ON entries (file);
CREATE INDEX entries_by_prompt ON entries (prompt);
CREATE INDEX entries_by_group ON entries (grp);
CREATE INDEX entries_by_request ON entries (request_key) WHERE request_key IS NOT NULL;
CREATE INDEX entries_by_episode ON entries (step, episode) WHERE episode IS NOT NULL;
CREATE INDEX entries_by_twin ON entries (step, twin) WHERE twin IS NOT NULL;
CREATE INDEX entries_by_lead ON entries (lead) WHERE lead IS NOT NULL;

CREATE TABLE outputs (
    ref INTEGER PRIMARY KEY REFERENCES entries,
    foreign_spans TEXT,               -- byte ranges of other roles' messages, where the dump has roles
    output TEXT
);

-- The whole of `extra`, for the entries that have bulky values.
CREATE TABLE bulk (ref INTEGER PRIMARY KEY REFERENCES entries, extra TEXT NOT NULL);

-- No triggers: deleting a row that the index has not reached yet would corrupt it.
CREATE VIRTUAL TABLE output_words USING fts5 (output, content = 'outputs', content_rowid = 'ref');
CREATE VIRTUAL TABLE input_words USING fts5 (input, content = 'prompts', content_rowid = 'ref');
-- Few large segments, merged seldom: a merge rewrites the index, and a query hardly notices a hundred segments.
INSERT INTO output_words (output_words, rank) VALUES ('hashsize', 67108864);
INSERT INTO output_words (output_words, rank) VALUES ('automerge', 0);
INSERT INTO output_words (output_words, rank) VALUES ('crisismerge', 128);

CREATE VIEW all_rollouts AS
SELECT
    e.id,
    s.run,
    s.split,
    s.step,
    e.score,
    e.request_id,
    g.id AS group_id,
    CASE WHEN p.has_input THEN p.id END AS prompt_id,
    coalesce(e.advantage, (e.score - g.score_mean) / (g.score_std + 1e-6)) AS advantage,
    p.input,
    o.output,
    -- SQLite would round an integer beyond 64 bits, so that stays text
    CASE WHEN json_type(p.ground_truth) = 'integer' AND typeof(json_extract(p.ground_truth, '$')) = 'real'
        THEN p.ground_truth ELSE json_extract(p.ground_truth, '$') END AS ground_truth,
    e.stop_reason,
    e.tokens,
    e.chars,
    e.repetition,
    f.path AS source,
    e.position,
    coalesce(b.extra, e.extra) AS extra
FROM entries AS e
JOIN steps AS s ON s.ref = e.step
LEFT JOIN files AS f ON f.ref = e.file
LEFT JOIN prompts AS p ON p.ref = e.prompt
LEFT JOIN groups AS g ON g.ref = e.grp AND NOT g.void
LEFT JOIN outputs AS o ON o.ref = e.ref
LEFT JOIN bulk AS b ON b.ref = e.ref;

CREATE VIEW rollouts AS SELECT * FROM all_rollouts WHERE instr(run, '~') = 0;
