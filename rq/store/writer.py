"""Add, move and remove rollouts, so that every commit leaves episodes and groups consistent with the rows."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import attrgetter

from rq.store import words
from rq.store.connection import IN_LIST, as_list
from rq.store.files import KnownFile
from rq.store.groups import link_episodes, summarise_groups
from rq.store.rows import ENTRY_VALUES, OWN_ID, SAME_PROMPT, Place, Prompt, StoredRow, hex_id, number_id
from rq.store.session import WriteSession

_COLUMNS = f"ref, id, file, step, prompt, grp, episode, twin, {ENTRY_VALUES}"
_INSERT = f"INSERT OR IGNORE INTO entries ({_COLUMNS}) VALUES ({', '.join('?' for _ in _COLUMNS.split(','))})"


class Writer:
    def __init__(self, session: WriteSession) -> None:
        self.db = session.db
        self.begin = session.begin
        self.superseded = 0  # Stored rows that gave way to a better copy
        self._steps: dict[tuple[str, str, int | None], int] = {}
        self._changed_steps: set[int] = set()
        self._changed_groups: set[int] = set()
        self._changed_episodes: defaultdict[int, set[int]] = defaultdict(set)

    def add(self, file: KnownFile, rows: Sequence[StoredRow], prompts: Mapping[str, Prompt]) -> list[StoredRow]:
        """Store the rows that aren't copies of stored ones, and return those."""
        rows = self._without_copies(file, rows)
        places = {place: self._locate(file, place, prompts) for place in dict.fromkeys(row.place for row in rows)}
        first = self.db.value("SELECT last_entry FROM state") + 1
        self.db.execute("UPDATE state SET last_entry = last_entry + ?", [len(rows)])
        numbered = list(enumerate(rows, first))
        entries = [(ref, r.id, file.ref, *places[r.place], r.episode, r.twin, *r.values) for ref, r in numbered]
        if self.db.executemany(_INSERT, entries).rowcount < len(entries):
            self._insert_salted(file, entries, first)
        self.db.executemany(
            "INSERT INTO outputs VALUES (?, ?, CAST(? AS TEXT))",
            [(ref, row.foreign_spans, row.output) for ref, row in numbered],
        )
        self.db.executemany(
            "INSERT INTO bulk VALUES (?, CAST(? AS TEXT))", [(ref, row.bulk) for ref, row in numbered if row.bulk]
        )
        for row in rows:
            if row.episode is not None:
                self._changed_episodes[places[row.place][0]].add(row.episode)
        return rows

    def retire(self, file: KnownFile) -> str | None:
        """Move a rewritten file's rollouts to the run NAME~N, and return that name if it had any."""
        if not self.db.value("SELECT 1 FROM entries WHERE file = ?", file.ref):
            self.remove_file(file)
            return None
        self._settle()
        attempt = self.db.value("SELECT max(attempt) + 1 FROM files WHERE path = ?", file.path)
        places = self.db.execute(
            "SELECT DISTINCT s.ref, s.run, s.split, s.step, g.ref, g.key, g.input_hash FROM entries AS e"
            " JOIN steps AS s ON s.ref = e.step LEFT JOIN groups AS g ON g.ref = e.grp WHERE e.file = ?",
            [file.ref],
        ).fetchall()
        self._unlink("file = ?", file.ref)
        for old_step, run, split, number, old_group, key, input_hash in places:
            name = (f"{run}~{attempt}", split, number)
            step = self._step(*name)
            group = None if key is None else self._group(name, key, input_hash)
            index = "entries_by_group" if old_group else "entries_by_step"
            self.db.execute(
                f"UPDATE entries INDEXED BY {index} SET step = ?, grp = ? WHERE file = ? AND step = ? AND grp IS ?",
                [step, group, file.ref, old_step, old_group],
            )
        self._unlink("file = ?", file.ref)
        retired = f"{file.run}~{attempt}"
        self.db.execute("UPDATE files SET attempt = ?, run = ? WHERE ref = ?", [attempt, retired, file.ref])
        return retired

    def remove_file(self, file: KnownFile) -> int:
        removed = self._remove_entries("file = ?", file.ref)
        self._remove_files([file.ref or 0])
        return removed

    def remove_run(self, run: str) -> int:
        condition = "step IN (SELECT ref FROM steps WHERE run = ?)"
        files = self.db.column(
            f"SELECT file FROM entries WHERE {condition} UNION SELECT ref FROM files WHERE run = ?", run, run
        )
        removed = self._remove_entries(condition, run)
        self._remove_files([ref for ref in files if not self.db.value("SELECT 1 FROM entries WHERE file = ?", ref)])
        self.db.execute(
            "DELETE FROM folders WHERE NOT EXISTS"
            " (SELECT 1 FROM files WHERE files.path > folders.path || '/' AND files.path < folders.path || '0')"
        )
        return removed

    def commit(self) -> None:
        if self.db.in_transaction:
            self._settle()
            self.db.commit()

    def _settle(self) -> None:
        for step, episodes in self._changed_episodes.items():
            self._changed_groups |= link_episodes(self.db, step, episodes)
        summarise_groups(self.db, self._changed_groups)
        steps = as_list(self._changed_steps)
        self.db.execute(f"DELETE FROM summaries WHERE step {IN_LIST}", [steps])
        self.db.execute(
            f"DELETE FROM steps WHERE ref {IN_LIST} AND NOT EXISTS (SELECT 1 FROM entries WHERE step = steps.ref)",
            [steps],
        )
        for changed in (self._steps, self._changed_steps, self._changed_groups, self._changed_episodes):
            changed.clear()

    def _locate(self, file: KnownFile, place: Place, prompts: Mapping[str, Prompt]) -> tuple[int, int, int | None]:
        name = step_name(file, place)
        text, ground_truth = prompts[place.prompt_id]
        prompt = self.db.value("SELECT ref FROM prompts WHERE id = ?", place.prompt_id) or self._insert(
            "prompts VALUES (NULL, ?, ?, CAST(? AS TEXT), ?)", place.prompt_id, bool(text), text, ground_truth
        )
        if place.group_key is None:
            return self._step(*name), prompt, None
        input_hash = number_id(text) if text and place.group_key.startswith(SAME_PROMPT) else None
        return self._step(*name), prompt, self._group(name, place.group_key, input_hash)

    def _step(self, run: str, split: str, number: int | None) -> int:
        name = (run, split, number)
        if name not in self._steps:
            found = self.db.value("SELECT ref FROM steps WHERE run = ? AND split = ? AND step IS ?", *name)
            self._steps[name] = found or self._insert("steps VALUES (NULL, ?, ?, ?)", *name)
            self._changed_steps.add(self._steps[name])
        return self._steps[name]

    def _group(self, step_name: tuple[str, str, int | None], key: str, input_hash: int | None) -> int:
        step = self._step(*step_name)
        group: int | None = self.db.value("SELECT ref FROM groups WHERE step = ? AND key = ?", step, key)
        if group is None:
            keeps_id = key.startswith(OWN_ID) and not self.db.value("SELECT 1 FROM groups WHERE id = ?", key[1:])
            group_id = key[1:] if keeps_id else hex_id(*step_name, key)
            group = self._insert(
                "groups (id, step, key, input_hash) VALUES (?, ?, ?, ?)", group_id, step, key, input_hash
            )
        self._changed_groups.add(group)
        return group

    def _insert(self, into: str, *values: object) -> int:
        return self.db.execute(f"INSERT INTO {into}", values).lastrowid or 0

    def _insert_salted(self, file: KnownFile, entries: list[tuple[object, ...]], first: int) -> None:
        """Identical files give identical ids. The folder in the salt keeps many such files from queueing up."""
        stored = set(self.db.column("SELECT ref FROM entries WHERE ref >= ?", first))
        folder = os.path.basename(os.path.dirname(file.path))
        for ref, rollout_id, *rest in entries:
            while ref not in stored:
                rollout_id = hex_id(rollout_id, file.run, folder)
                if self.db.execute(_INSERT, [ref, rollout_id, *rest]).rowcount:
                    break

    def _without_copies(self, file: KnownFile, rows: Sequence[StoredRow]) -> list[StoredRow]:
        """Of a writer's copies of a rollout, keep the best. Repeats within one file and rank are not copies."""
        kept, outranked = [], []
        best = {row.twin: row.twin_rank for row in sorted(rows, key=attrgetter("twin_rank"))}
        for row in rows:
            if row.twin is not None:
                copies = self.db.execute(
                    "SELECT ref, twin_rank FROM entries INDEXED BY entries_by_twin"
                    " WHERE step = ? AND twin = ? AND (file != ? OR twin_rank != ?)",
                    [self._step(*step_name(file, row.place)), row.twin, file.ref, row.twin_rank],
                ).fetchall()
                if best[row.twin] > row.twin_rank or any(rank >= row.twin_rank for _, rank in copies):
                    continue
                outranked += [ref for ref, _ in copies]
            kept.append(row)
        if outranked:
            self.superseded += self._remove_entries(f"ref {IN_LIST}", as_list(outranked))
        return kept

    def _unlink(self, condition: str, parameter: object) -> None:
        """Mark everything that these entries are part of as changed, and take their episodes apart."""
        sql = f"SELECT DISTINCT step, grp, episode FROM entries WHERE {condition}"
        for step, group, episode in self.db.execute(sql, [parameter]).fetchall():
            self._changed_steps.add(step)
            if group is not None:
                self._changed_groups.add(group)
            if episode is not None:
                self._changed_episodes[step].add(episode)
                self.db.execute(
                    "UPDATE entries SET lead = NULL, opening_prompt = NULL WHERE step = ? AND episode = ?",
                    [step, episode],
                )

    def _remove_entries(self, condition: str, parameter: object) -> int:
        self._unlink(condition, parameter)
        self.db.execute("CREATE TEMP TABLE IF NOT EXISTS doomed (ref INTEGER PRIMARY KEY, prompt INTEGER)")
        self.db.execute("DELETE FROM doomed")
        removed = self.db.execute(f"INSERT INTO doomed SELECT ref, prompt FROM entries WHERE {condition}", [parameter])
        words.OUTPUT_WORDS.forget(self.db, "SELECT ref FROM doomed")
        for table in ("outputs", "bulk", "entries"):
            self.db.execute(f"DELETE FROM {table} WHERE ref IN (SELECT ref FROM doomed)")
        unused = "SELECT prompt FROM doomed WHERE NOT EXISTS (SELECT 1 FROM entries WHERE prompt = doomed.prompt)"
        words.INPUT_WORDS.forget(self.db, unused)
        self.db.execute(f"DELETE FROM prompts WHERE ref IN ({unused})")
        return removed.rowcount

    def _remove_files(self, refs: list[int]) -> None:
        self.db.execute(f"DELETE FROM problems WHERE file {IN_LIST}", [as_list(refs)])
        self.db.execute(f"DELETE FROM files WHERE ref {IN_LIST}", [as_list(refs)])


def step_name(file: KnownFile, place: Place) -> tuple[str, str, int | None]:
    return place.run or file.run, place.split or file.split, place.step
