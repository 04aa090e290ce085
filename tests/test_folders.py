"""What only a folder database has. `pytest --folders` puts the other tests to it too."""

import os
import shutil
from itertools import chain, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Project, record, rq_with, without_privileges

import rq
from rq.store import volumes
from rq.store.volume_maintenance import to_rewrite
from rq.store.volumes import Volume
from rq.workers.pool import StartedOverError

LONG = list(range(200))  # Bulky, so it is kept in the volume


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "work", is_folder=True)


def add_step(project, step, **options):
    rows = [{"step": step, "output": f"word{step} common {number}", "ids": LONG} for number in range(3)]
    project.load(rows, f"exp/{step}.jsonl", **options)


def outputs_of(steps):
    return [f"word{step} common {number}" for step in steps for number in range(3)]


def volume_of_first_step(project):
    [first] = project.db.sql("SELECT name FROM volumes ORDER BY first_entry LIMIT 1")
    return project.folder / "rq.db/volumes" / first["name"]


def test_a_slash_asks_for_a_folder_and_a_failure_leaves_none(project):
    project.write("exp/1.jsonl", [record()])
    project.run("ingest", "exp", "--db", "big/")
    assert sorted(os.listdir(project.folder / "big")) == ["catalogue.db", "volumes"]
    for name in ("big", "big/", "big/catalogue.db"):
        assert project.rows("find", "a", "--fields", "output", "--db", name) == [{"output": "a"}]
    project.run("ingest", project.write("notes.txt", "none"), "--db", "other/", exit=2)
    assert not (project.folder / "other").exists()


def test_it_can_be_copied_and_queried_read_only(project):
    add_step(project, 1)
    copy = shutil.copytree(project.db.path, project.folder / "copy", copy_function=shutil.copyfile)
    project.delete_database()
    for path in (copy, *copy.rglob("*")):
        path.chmod(0o555)
    for question in ("search word1", "find -e word.", "sql longest"):
        assert project.run(*question.split(), "-c", "--db", copy, through=without_privileges()).out == "3\n"
    for path in (copy, *copy.rglob("*")):
        path.chmod(0o755)
    [summary] = project.rows("ingest", "--db", copy)
    assert (summary["files"], summary["unchanged"]) == (0, 1)


def overwrite(path):
    path.write_bytes(bytes(path.stat().st_size))


def cut_short(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize("harm", [os.unlink, overwrite, cut_short])
def test_a_lost_volume_is_named_and_then_rebuilt(project, harm):
    for step in (1, 2):
        add_step(project, step)
    project.db.label("mark", "kept", step=1)
    before = project.db.sql("SELECT * FROM rollouts ORDER BY id")
    harm(lost := volume_of_first_step(project))
    for question in ("find", "find -c common", "search common -c", "trend common", "find -c <", "tally ids"):
        assert lost.name in project.run(*question.split(), exit=2).err, question
    assert project.values("output", step=2) == outputs_of([2])
    done = project.run("ingest")
    assert lost.name in done.err and "rebuilt" in done.err
    assert project.db.sql("SELECT * FROM rollouts ORDER BY id") == before
    assert project.db.count(where="mark = 'kept'", search="word1") == 3
    project.assert_intact()


def test_an_ingest_notices_one_changed_letter(project):
    add_step(project, 1)
    [volume] = project.volumes()
    volume.write_bytes(volume.read_bytes().replace(b"word1 common 0", b"word1 cammon 0"))
    project.ingest()
    assert project.values("output") == outputs_of([1])


def test_a_lost_volume_without_its_dumps_waits_until_it_is_back_or_forgotten(project):
    add_step(project, 1)
    shutil.rmtree(project.folder / "exp")
    [volume] = project.volumes()
    volume.rename(project.folder / "aside")
    assert "3 rollouts of exp" in project.run("ingest", exit=1).err
    shutil.copy(project.folder / "aside", volume)
    assert project.values("output") == outputs_of([1])
    volume.unlink()
    project.db.forget("exp")
    project.run("ingest")


def test_volumes_without_a_catalogue_are_left_alone(project):
    add_step(project, 1)
    project.main_file.unlink()
    assert "catalogue.db is missing" in project.run("ingest", "exp", exit=2).err
    assert len(project.volumes()) == 1


def test_stray_volumes_go_and_other_files_stay(project):
    add_step(project, 1)
    stray, other = (project.write(f"rq.db/volumes/{name}", b"x") for name in ("0123456789abcdef.db", "notes.db"))
    project.ingest()
    assert (stray.exists(), other.exists()) == (False, True)


def test_many_small_ingests_leave_few_volumes(project):
    for step in range(40):
        add_step(project, step)
        assert len(project.volumes()) <= 9
    assert project.values("output extra") == [(output, {"ids": LONG}) for output in outputs_of(range(40))]
    assert project.values("output", search="word17", sort="position") == outputs_of([17])
    project.assert_intact()


def test_a_listing_goes_on_while_its_volumes_are_merged(project):
    for step in range(7):
        project.load([{"step": step, "output": f"a{step}"}] * 1500, f"exp/{step}.jsonl")
    listings = [project.db.find(), project.db.find(contains="a")]
    firsts, before = [next(listing) for listing in listings], set(project.volumes())
    add_step(project, 7)
    assert len(before & set(project.volumes())) <= 1
    for first, rest in zip(firsts, listings, strict=True):
        assert [row.output for row in chain([first], rest)] == [f"a{step}" for step in range(7) for _ in range(1500)]


def test_forgetting_one_run_of_a_volume_frees_its_room(project):
    project.write("runs/large/1.jsonl", [record(output="large " * 200_000)])
    project.write("runs/small/1.jsonl", [record(output="small")])
    project.ingest("runs")
    project.db.forget("large")
    assert b"large large" not in project.stored_bytes()
    assert project.values("output", search="small") == ["small"]
    project.assert_intact()


def test_the_word_index_can_come_later(project):
    add_step(project, 1)
    add_step(project, 2, no_index=True)
    assert project.db.count(search="common") == 6
    project.ingest()
    assert project.db.sql("SELECT min(is_indexed) AS every FROM volumes") == [{"every": 1}]
    assert project.db.count(search="common") == 6


def test_threads_search_as_one_does(project):
    for step in range(4):
        add_step(project, step)
    in_threads = rq_with({"rq.store.volumes.outputs._WORTH_THREADS": 2})
    found = project.rows("search", "common NOT word2", "--sort", "step", "--jobs", "2", through=in_threads)
    assert [row["output"] for row in found] == outputs_of([0, 1, 3])


def test_a_task_that_starts_over_half_way_doubles_nothing(project, monkeypatch):
    from rq.ingest import dispatch

    def failing_once(*arguments):
        monkeypatch.setattr(dispatch, "read_for_folder", sound)
        deliveries = sound(*arguments)
        yield next(deliveries)
        yield next(deliveries)
        next(deliveries)
        raise StartedOverError

    sound = dispatch.read_for_folder
    monkeypatch.setattr(dispatch, "read_for_folder", failing_once)
    monkeypatch.setattr(dispatch, "_MAX_BUFFERED_BYTES", 0)
    monkeypatch.setattr("rq.ingest.parsing._BATCH_SIZE", 1)
    monkeypatch.setattr("rq.formats.guesses._MOST_RECORDS", 1)
    assert project.load([{"output": str(number)} for number in range(6)])["rollouts"] == 6
    assert project.values("output") == list("012345")
    project.assert_intact()


def test_sql_does_not_pass_the_catalogues_empty_index_off_as_the_real_one(project):
    add_step(project, 1)
    for query in ("SELECT count(*) FROM output_words('common')", "SELECT rowid FROM output_words"):
        with pytest.raises(rq.QueryError, match="rq search"):
            project.db.sql(query)


@pytest.mark.parametrize("name, jobs, notes", [("few.db", 2, 0), ("many.db", 8, 1), ("folder/", 8, 0)])
def test_a_large_ingest_into_a_new_file_suggests_a_folder(project, name, jobs, notes):
    project.write("exp/1.jsonl", [record()])
    through = rq_with({"rq.ingest.pipeline._FOLDER_FROM_BYTES": 1})
    assert project.run("ingest", "exp", "--db", name, "--jobs", jobs, through=through).err.count("--db rq-db/") == notes
    project.write("exp/2.jsonl", [record(step=2)])
    assert "rq-db" not in project.run("ingest", "exp", "--db", name, "--jobs", jobs, through=through).err


def listed(shapes):
    """Each shape is a size, and the percentage of it that is still needed."""
    return [Volume(str(n), n, n, True, size, "", 0, 100, live) for n, (size, live) in enumerate(shapes)]


@given(st.lists(st.tuples(st.integers(1 << 16, volumes.VOLUME_SIZE), st.integers(1, 100))), st.sets(st.integers(0, 9)))
def test_only_sound_neighbours_are_merged_and_each_once(shapes, lost):
    plans = [[volume.first_entry for volume in plan] for plan in to_rewrite(listed(shapes), True, set(map(str, lost)))]
    taken = list(chain.from_iterable(plans))
    assert len(taken) == len(set(taken) - lost)
    assert all(after == before + 1 for plan in plans for before, after in pairwise(plan))
    assert {n for n, (_, live) in enumerate(shapes) if live < 49} - lost <= set(taken)


@pytest.mark.parametrize("arrival", [200_000, 5_000_000, 30_000_000])
def test_a_long_watch_leaves_few_volumes_and_rewrites_little(arrival):
    sizes, rewritten = [], 0
    for _ in range(2000):
        sizes.append(arrival)
        for plan in reversed(to_rewrite(listed((size, 100) for size in sizes), True, ())):
            merged = sum(volume.size for volume in plan)
            sizes[plan[0].first_entry : plan[-1].first_entry + 1] = [merged]
            rewritten += merged
    assert len(sizes) <= 4 * sum(sizes) / volumes.VOLUME_SIZE + 10
    assert rewritten <= 6 * sum(sizes)
