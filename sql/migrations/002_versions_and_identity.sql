-- What made each thing that can be made again, so that a release which corrects it knows what to redo.
ALTER TABLE state ADD COLUMN summary_version INTEGER NOT NULL DEFAULT 1;
ALTER TABLE files ADD COLUMN reader_version INTEGER NOT NULL DEFAULT 1;

-- The files and folders that were named, for `rq ingest` without a PATH.
CREATE TABLE given (path TEXT PRIMARY KEY);
INSERT INTO given SELECT path FROM folders;
