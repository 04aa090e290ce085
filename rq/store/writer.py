"""Add, move and remove rollouts, so that every commit leaves episodes and groups consistent with the rows."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import compress

from rq.core.attempts import attempt_name
from rq.store import copies, orphaned_labels, request_index, training_sets
from rq.store.entries import last_ref
from rq.store.episodes import link_episodes, unlink_episode
from rq.store.files import EXPORT_READER, KnownFile, entries_of_file
from rq.store.groups import Member, summarise_groups
from rq.store.metrics import remove_logs
from rq.store.orphaned_labels import NewSource
from rq.store.packed_rows import OWN_ID, SAME_PROMPT, Membership, PackedRows, StepName, hex_id, number_id
from rq.store.session import WriteSession
from rq.store.sql import IN_LIST, as_list, chunked, insert_many, is_under
from rq.store.volumes import Volume
from rq.store.volumes.inventory import add_to_catalogue
from rq.store.word_index import WordIndex

_ROWS_AT_ONCE = 10_000
_MOST_UNSETTLED_ROWS = 30_000


class Writer:
    def __init__(self, session: WriteSession) -> None:
        self._session, self.db = session, session.db
        self.begin = session.begin
        self.superseded: Counter[StepName] = Counter()  # Stored rows that gave way to a better copy
        self._has_exports = copies.has_exports(self.db)
        self._steps: dict[StepName, int] = {}
        self._prompts: dict[str, int] = {}
        self._groups: dict[tuple[int, str], int] = {}  # By step and key
        self._new_groups: dict[int, list[Member]] = {}  # Made since the last settling, with the rows added to them
        self._unsettled_rows = 0
        self._changed_steps: set[int] = set()
        self._changed_groups: set[int] = set()
        self._changed_episodes: defaultdict[int, set[int]] = defaultdict(set)
        self._volume_start = 0
        self._entries_before = last_ref(self.db)

    def adopt(self, volume: Volume) -> None:
        """Give a new volume its refs. The rows that are added next have their text in it."""
        assert self.db.outputs.volumes_folder
        self.begin()
        self._volume_start = self._take_refs(volume.last_entry + 1).start
        add_to_catalogue(self.db, self.db.outputs.volumes_folder, volume.starting_at(self._volume_start))

    def add(self, file: KnownFile, rows: PackedRows) -> Counter[StepName]:
        """Store the rows that aren't copies of stored ones, and count those by step."""
        rows = self._without_copies(file, rows)
        if not rows.member_of:
            return Counter()
        sizes = Counter(rows.member_of)
        located = {number: self._locate(file, rows.memberships[number]) for number in sizes}
        steps, prompts, groups = zip(*map(located.__getitem__, rows.member_of), strict=True)
        refs = [self._volume_start + number for number in rows.numbers] if rows.numbers else self._take_refs(len(steps))
        entries = {"ref": refs, "file": [file.ref] * len(refs), "step": steps, "prompt": prompts, "grp": groups}
        if insert_many(self.db, "entries", entries | rows.entries) < len(refs):
            self._insert_salted(file, entries | rows.entries)
        self.db.outputs.add(refs, rows)
        for step, episode in zip(steps, rows.column("episode"), strict=True):
            if episode is not None:
                self._changed_episodes[step].add(episode)
        members = zip(rows.column("score"), rows.column("output_hash"), prompts, strict=True)
        for group, member in zip(groups, members, strict=True):
            if group in self._new_groups:
                self._new_groups[group].append(member)
        self._unsettled_rows += len(refs)
        if self._unsettled_rows >= _MOST_UNSETTLED_ROWS:
            self._settle()
        added: Counter[StepName] = Counter()
        for number, size in sizes.items():
            added[_step_name(file, rows.memberships[number])] += size
        return added

    def retire(self, file: KnownFile) -> str | None:
        """Move a rewritten file's rollouts to the run NAME~N, and return that name if it had any."""
        orphaned_labels.wait_by_content(self.db, file)
        if not self.db.value("SELECT 1 FROM entries WHERE file = ?", file.ref):
            self.remove_file(file, None)
            return None
        attempt = self.db.value("SELECT max(attempt) + 1 FROM files WHERE path = ?", file.path)
        self._settle()
        self._move(entries_of_file(self.db, file), lambda run: attempt_name(run, attempt))
        retired = attempt_name(file.run, attempt)
        self.db.execute("UPDATE files SET attempt = ?, run = ? WHERE ref = ?", [attempt, retired, file.ref])
        return retired

    def move(self, refs: list[int], file: KnownFile, run: str) -> Counter[StepName]:
        """Move some of a file's entries to a run, and count those that weren't there by the step that they were in."""
        moved = self._move(refs, lambda _: run)
        if moved:  # Copies are looked for within one run, so these had not met theirs
            if self._has_exports:
                self.remove_copies(copies.exports_of(self.db, refs), file)
            self.remove_copies(copies.repeated_among(self.db, refs), file)
        return moved

    def remove_copies(self, refs: list[int], better: KnownFile) -> None:
        """Remove entries of which a file has better copies. Those get their labels."""
        if refs:
            gave_way = f"ref IN (SELECT file FROM entries WHERE ref {IN_LIST})"
            self.db.execute(f"UPDATE files SET copies = copies + 1 WHERE {gave_way}", [as_list(refs)])
            self.superseded += self._remove_entries(f"ref {IN_LIST}", as_list(refs), NewSource(better.path))

    def rescore(self, scores: Mapping[int, float | None]) -> None:
        self._unlink(f"ref {IN_LIST}", as_list(scores))
        self.db.executemany("UPDATE entries SET score = ?2 WHERE ref = ?1", scores.items())

    def remove_file(self, file: KnownFile, new_source: NewSource | None) -> Counter[StepName]:
        removed = self._remove_entries("file = ?", file.ref, new_source)
        self._remove_files([file.ref or 0])
        return removed

    def remove_run(self, run: str) -> int:
        condition = "step IN (SELECT ref FROM steps WHERE run = ?)"
        files = self.db.column(
            f"SELECT file FROM entries WHERE {condition} UNION SELECT ref FROM files WHERE run = ?", run, run
        )
        orphaned_labels.forget(self.db, run)
        remove_logs(self.db, run)
        removed = self._remove_entries(condition, run, None).total()
        training_sets.use_for(self.db, run, [])
        training_sets.remove_unused(self.db)
        self._remove_files([ref for ref in files if not self.db.value("SELECT 1 FROM entries WHERE file = ?", ref)])
        # What is left of its files, and files whose copies gave way to it, are read again when they are next named
        self.db.execute(
            f"UPDATE files SET reader_version = 0, signature = NULL WHERE copies OR ref {IN_LIST}", [as_list(files)]
        )
        for table in ("folders", "given"):
            paths = "(SELECT path FROM files UNION ALL SELECT path FROM logs) AS own"
            holds_a_file = f"SELECT 1 FROM {paths} WHERE {is_under('own.path', f'{table}.path')}"
            self.db.execute(f"DELETE FROM {table} WHERE NOT EXISTS ({holds_a_file})")
        return removed

    def commit(self) -> None:
        if self.db.in_transaction:
            self._settle()
            self._session.commit()

    def _move(self, refs: list[int], new_run: Callable[[str], str]) -> Counter[StepName]:
        moved: Counter[StepName] = Counter()
        for some in chunked(refs, _ROWS_AT_ONCE):
            rows = self.db.execute(
                "SELECT e.ref, s.run, s.split, s.step, g.key, g.input_hash FROM entries AS e"
                f" JOIN steps AS s ON s.ref = e.step LEFT JOIN groups AS g ON g.ref = e.grp WHERE e.ref {IN_LIST}",
                [as_list(some)],
            ).fetchall()
            places = []
            for ref, run, split, number, key, input_hash in rows:
                if (name := (new_run(run), split, number))[0] != run:
                    places.append((self._step(*name), key and self._group(name, key, input_hash), ref))
                    moved[run, split, number] += 1
            leaving = as_list([ref for _, _, ref in places])
            self._unlink(f"ref {IN_LIST}", leaving)
            self.db.executemany("UPDATE entries SET step = ?, grp = ? WHERE ref = ?", places)
            self._unlink(f"ref {IN_LIST}", leaving)
        return moved

    def _settle(self) -> None:
        for step, episodes in self._changed_episodes.items():
            self._changed_groups |= link_episodes(self.db, step, episodes)
        only_added_to = {ref: own for ref, own in self._new_groups.items() if ref not in self._changed_groups}
        self._changed_steps |= summarise_groups(self.db, self._changed_groups, self._changed_steps, only_added_to)
        steps = as_list(self._changed_steps)
        self.db.execute(f"DELETE FROM summaries WHERE step {IN_LIST}", [steps])
        self.db.execute(
            f"DELETE FROM steps WHERE ref {IN_LIST} AND NOT EXISTS (SELECT 1 FROM entries WHERE step = steps.ref)",
            [steps],
        )
        for known in (self._steps, self._prompts, self._groups, self._new_groups):
            known.clear()
        for changed in (self._changed_steps, self._changed_groups, self._changed_episodes):
            changed.clear()
        self._unsettled_rows = 0

    def _take_refs(self, count: int) -> range:
        last = last_ref(self.db)
        self.db.execute("UPDATE state SET last_entry = ?", [last + count])
        request_index.drop_if_outgrown(self.db, self._entries_before, last + count)
        return range(last + 1, last + count + 1)

    def _locate(self, file: KnownFile, membership: Membership) -> tuple[int, int, int | None]:
        name, key, text = _step_name(file, membership), membership.group_key, membership.input
        step, prompt = self._step(*name), self._prompt(membership)
        if key is None:
            return step, prompt, None
        input_hash = number_id(text) if text and key.startswith(SAME_PROMPT) else None
        return step, prompt, self._group(name, key, input_hash)

    def _prompt(self, membership: Membership) -> int:
        key, text = membership.prompt_key, membership.input
        if key not in self._prompts:
            self._prompts[key] = self.db.value("SELECT ref FROM prompts WHERE id = ?", key) or self._insert(
                "prompts VALUES (NULL, ?, ?, CAST(? AS TEXT), ?)",
                key,
                bool(text) or membership.prompt_id != membership.wording,
                text,
                membership.ground_truth,
            )
        return self._prompts[key]

    def _step(self, run: str, split: str, number: int | None) -> int:
        name = (run, split, number)
        if name not in self._steps:
            found = self.db.value("SELECT ref FROM steps WHERE run = ? AND split = ? AND step IS ?", *name)
            self._steps[name] = found or self._insert("steps VALUES (NULL, ?, ?, ?)", *name)
            self._changed_steps.add(self._steps[name])
        return self._steps[name]

    def _group(self, step_name: StepName, key: str, input_hash: int | None) -> int:
        step = self._step(*step_name)
        if (step, key) in self._groups:
            return self._groups[step, key]
        group: int | None = self.db.value("SELECT ref FROM groups WHERE step = ? AND key = ?", step, key)
        if group is None:
            keeps_id = key.startswith(OWN_ID) and not self.db.value("SELECT 1 FROM groups WHERE id = ?", key[1:])
            group_id = key[1:] if keeps_id else hex_id(*step_name, key)
            group = self._insert(
                "groups (id, step, key, input_hash) VALUES (?, ?, ?, ?)", group_id, step, key, input_hash
            )
            self._new_groups[group] = []
        if group not in self._new_groups or key.startswith(OWN_ID):  # An export's advantages have to be checked
            self._changed_groups.add(group)
        self._groups[step, key] = group
        return group

    def _insert(self, into: str, *values: object) -> int:
        return self.db.execute(f"INSERT INTO {into}", values).lastrowid or 0

    def _insert_salted(self, file: KnownFile, entries: Mapping[str, Sequence[object]]) -> None:
        """Insert the rows whose ids were taken, under new ids. Identical files give identical ids.

        The folder's name is part of the salt, so that many such files don't all collide again.
        """
        folder, ids, first = os.path.basename(os.path.dirname(file.path)), entries["id"], entries["ref"][0]
        while len(stored := set(self.db.column("SELECT ref FROM entries WHERE ref >= ?", first))) < len(ids):
            ids = [hex_id(rollout_id, file.run, folder) for rollout_id in ids]
            is_left = [ref not in stored for ref in entries["ref"]]
            salted = {**entries, "id": ids}
            insert_many(self.db, "entries", {name: list(compress(values, is_left)) for name, values in salted.items()})

    def _without_copies(self, file: KnownFile, rows: PackedRows) -> PackedRows:
        self._has_exports |= file.reader == EXPORT_READER
        judges = [copies.compare_with_twins] if "twin" in rows.entries else []
        if self._has_exports or rows.source_ids:
            judges.append(copies.compare_with_exports)
        for judge in judges:
            are_kept, outranked = judge(self.db, file, rows, lambda shared: self._step(*_step_name(file, shared)))
            self.remove_copies(outranked, file)
            rows = rows.only(are_kept)
        return rows

    def _unlink(self, condition: str, parameter: object) -> None:
        """Mark everything that these entries are part of as changed, and take their episodes apart."""
        sql = f"SELECT DISTINCT step, grp, episode FROM entries WHERE {condition}"
        for step, group, episode in self.db.execute(sql, [parameter]).fetchall():
            self._changed_steps.add(step)
            if group is not None:
                self._changed_groups.add(group)
            if episode is not None:
                self._changed_episodes[step].add(episode)
                unlink_episode(self.db, step, episode)

    def _remove_entries(self, condition: str, parameter: object, new_source: NewSource | None) -> Counter[StepName]:
        self._unlink(condition, parameter)
        by_step = f"SELECT step AS ref, count(*) AS size FROM entries WHERE {condition} GROUP BY +step"
        sizes = self.db.execute(f"SELECT run, split, step, size FROM ({by_step}) JOIN steps USING (ref)", [parameter])
        removed = Counter({(run, split, number): size for run, split, number, size in sizes})
        self.db.execute("CREATE TEMP TABLE IF NOT EXISTS removed (ref INTEGER PRIMARY KEY, prompt INTEGER)")
        self.db.execute("DELETE FROM removed")
        self.db.execute(f"INSERT INTO removed SELECT ref, prompt FROM entries WHERE {condition}", [parameter])
        orphaned_labels.detach(self.db, "SELECT ref FROM removed", new_source)
        self.db.outputs.remove("removed")
        self.db.execute("DELETE FROM entries WHERE ref IN (SELECT ref FROM removed)")
        unused = "SELECT prompt FROM removed AS r WHERE NOT EXISTS (SELECT 1 FROM entries WHERE prompt = r.prompt)"
        WordIndex.of_prompts(self.db).forget(unused)
        self.db.execute(f"DELETE FROM prompts WHERE ref IN ({unused})")
        self._prompts.clear()
        return removed

    def _remove_files(self, refs: list[int]) -> None:
        self.db.execute(f"DELETE FROM problems WHERE file {IN_LIST}", [as_list(refs)])
        self.db.execute(f"DELETE FROM files WHERE ref {IN_LIST}", [as_list(refs)])


def _step_name(file: KnownFile, membership: Membership) -> StepName:
    return membership.run or file.run, membership.split or file.split, membership.step
