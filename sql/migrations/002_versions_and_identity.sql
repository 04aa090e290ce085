-- What made each thing that can be made again, so that a release which corrects it knows what to redo.
ALTER TABLE state ADD COLUMN summary_version INTEGER NOT NULL DEFAULT 1;
ALTER TABLE files ADD COLUMN reader_version INTEGER NOT NULL DEFAULT 1;

-- The files and folders that were named, for `rq ingest` without a PATH.
CREATE TABLE given (path TEXT PRIMARY KEY);
INSERT INTO given SELECT path FROM folders;

-- To tell when another folder has taken a file's folder's name.
ALTER TABLE files ADD COLUMN folder_inode TEXT;
-- Not 0 if rows are left out because another file has them.
ALTER TABLE files ADD COLUMN copies INTEGER NOT NULL DEFAULT 0;
CREATE INDEX files_by_run ON files (run);

-- The word index is made anew, and the next ingest fills it. By default SQLite drops the vowel signs of Indic scripts,
-- and takes every symbol and emoji newer than Unicode 6.1 for a letter. rq spells out the ranges in braces.
DROP TABLE output_words;
DROP TABLE input_words;
UPDATE state SET indexed_entry = 0, indexed_prompt = 0;

CREATE VIRTUAL TABLE output_words USING fts5 (output, content = 'outputs', content_rowid = 'ref',
tokenize = "unicode61 categories 'L* N* Co Mn Mc' separators '{characters
    058D..058E 0605 061C..061D 07FE..07FF 0888 0890..0891 08E2 09FD 0A76 0C77 0C84 0D4F 1B4E..1B4F 1B7D..1B7F
    2066..2069 20BA..20C0 218A..218B 23F4..23FF 2427..2429 2700 2B4D..2B73 2B76..2B95 2B97..2BFF 2E3C..2E5D
    2FFC..2FFF 31E4..31E5 31EF 32FF A8FC AB5B AB6A..AB6B FBC2 FD40..FD4F FDCF FDFE..FE0F 1F02C..1F0FF 1F10D..1FAFF
}'");
CREATE VIRTUAL TABLE input_words USING fts5 (input, content = 'prompts', content_rowid = 'ref',
tokenize = "unicode61 categories 'L* N* Co Mn Mc' separators '{characters
    058D..058E 0605 061C..061D 07FE..07FF 0888 0890..0891 08E2 09FD 0A76 0C77 0C84 0D4F 1B4E..1B4F 1B7D..1B7F
    2066..2069 20BA..20C0 218A..218B 23F4..23FF 2427..2429 2700 2B4D..2B73 2B76..2B95 2B97..2BFF 2E3C..2E5D
    2FFC..2FFF 31E4..31E5 31EF 32FF A8FC AB5B AB6A..AB6B FBC2 FD40..FD4F FDCF FDFE..FE0F 1F02C..1F0FF 1F10D..1FAFF
}'");
INSERT INTO output_words (output_words, rank) VALUES ('hashsize', 67108864);
INSERT INTO output_words (output_words, rank) VALUES ('automerge', 0);
INSERT INTO output_words (output_words, rank) VALUES ('crisismerge', 128);
