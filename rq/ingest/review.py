"""Once new rows are stored, correct what only the files of a folder together can show.

The database remembers up to which row it has been reviewed, so the next ingest finishes a review that was interrupted.
"""

from collections import defaultdict

from rq.formats.run_evidence import name_of_file
from rq.ingest.other_forms import drop_other_forms
from rq.ingest.reward_weights import apply_reward_weights
from rq.ingest.run_names import folder_run
from rq.ingest.run_splitting import RunSplitter
from rq.ingest.summary import Summary
from rq.store.files import KnownFile, files_in_home, homes_with_entries_after, mark_reviewed, unreviewed_after
from rq.store.writer import Writer


def review(writer: Writer, summary: Summary) -> None:
    db = writer.db
    if (after := unreviewed_after(db)) is None:
        return
    writer.begin()
    for home in homes_with_entries_after(db, after):
        if not any(map(_may_need_correcting, files_in_home(db, home))):  # A folder may have a million files
            continue
        for files in _by_run(list(files_in_home(db, home)), before_splitting=True):
            drop_other_forms(writer, files)
            RunSplitter(writer, summary, files, after).split()
            for of_one_run in _by_run(files, before_splitting=False):
                apply_reward_weights(writer, summary, of_one_run, after)
    mark_reviewed(db)
    writer.commit()


def _may_need_correcting(file: KnownFile) -> bool:
    has_evidence = '"run_names"' in file.cursor or '"summed"' in file.cursor or '"run"' in file.options
    return has_evidence or bool(name_of_file(file.name))


def _by_run(files: list[KnownFile], before_splitting: bool) -> list[list[KnownFile]]:
    by_run: defaultdict[str, list[KnownFile]] = defaultdict(list)
    for file in files:
        by_run[folder_run(file) if before_splitting else file.run].append(file)
    return list(by_run.values())
