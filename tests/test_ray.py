"""On a Ray cluster the answers are those of this machine alone, whatever happens to a node."""

import random
import re
import socket
import sys

import pytest
from ray_cluster import can_start, ray_cluster
from support import ROOT, Project, record, rq_with, wait_for

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module")
def cluster():
    if not can_start():
        pytest.skip("needs root, unshare, nsenter and ip, to keep Ray off the network")
    with ray_cluster() as started:
        yield started


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """Large enough to be shared out, and ingested into a file."""
    project, rng = Project(tmp_path_factory.mktemp("alone")), random.Random(0)
    words = [f"w{number}" for number in range(2000)]
    for step in range(6):
        texts = (" ".join(["Wait,", *rng.choices(words, k=100)]) for _ in range(2000))
        rows = [record(step=step, input=f"p{n // 8}", score=n % 3, output=text) for n, text in enumerate(texts)]
        project.write(f"exp/{step}.jsonl", rows)
    project.ingest()
    return project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "work", is_folder=True)


def test_the_recipe_in_the_docs(project, cluster, alone):
    [recipe] = re.findall(r"```shell\n(export RQ_DB.*?)```", (ROOT / "docs/scale.md").read_text(), re.DOTALL)
    (project.folder / "dumps").symlink_to(alone.folder / "exp")
    project.write("reward.py", "def compute_score(rollout):\n    return len(rollout.output)\n")
    script = recipe.replace("/shared", str(project.folder)).replace("head-node:6379", cluster.address)
    project.run(through=[*cluster.inside, "sh", "-ec", script], env=cluster.env | {"RQ_RAY": ""})
    done = {"RQ_DB": "rq-db"}
    assert project.rows("find", "--fields", "id,output", env=done) == alone.rows("find", "--fields", "id,output")
    assert project.run("find", "--count", "--where", "mended = chars", env=done).out == "12000\n"


@pytest.mark.parametrize("question", ["find -e w1[0-4]\\b --fields id", "search w7 --sort id -n 0 --fields id"])
def test_scans_and_searches(project, cluster, alone, question):
    project.ingest(alone.folder / "exp")
    through = [*cluster.inside, *rq_with({"rq.store.volumes.outputs._WORTH_RAY": 1})]
    assert project.rows(*question.split(), through=through, env=cluster.env) == alone.rows(*question.split())


def test_a_runaway_regex_is_stopped_once(project, cluster):
    project.load([{"output": "a" * 90_000}])
    done = project.run("find", "-e", r"(\w*)\w*\1(?<!a)[bc]", exit=2, through=cluster.inside, env=cluster.env)
    assert done.err == project.run("find", "-e", r"(\w*)\w*\1(?<!a)[bc]", exit=2).err


def test_a_function_that_kills_its_worker_costs_one_rollout(project, cluster):
    project.load([{"output": text} for text in ("a", "fatal", "ccc")])
    project.write("f.py", "import os\ndef f(r):\n    return os._exit(3) if r.output == 'fatal' else len(r.output)\n")
    project.run("label", "n", "--with", "f.py:f", exit=1, through=cluster.inside, env=cluster.env)
    assert [row["n"] for row in project.db.find(fields="n")] == [1, None, 3]


def test_a_node_that_dies_costs_only_time(project, cluster, alone):
    through = [*cluster.inside, *rq_with({"rq.store.volumes.VOLUME_SIZE": 1 << 20})]
    ingest = project.start("ingest", alone.folder / "exp", through=through, env=cluster.env)
    wait_for(project.volumes)
    cluster.replace_a_node()
    assert (ingest.communicate()[1], ingest.returncode) == (b"", 0)
    assert project.values("id output advantage") == alone.values("id output advantage")
    project.assert_intact()


def test_a_task_that_starts_over_after_its_first_result_is_noticed(project, cluster):
    project.write(
        "tasks.py",
        "import os, time\n"
        "def die_once(flag):\n"
        "    yield 1\n"
        "    if not os.path.exists(flag):\n"
        "        time.sleep(1), open(flag, 'w'), os._exit(1)\n"
        "    yield 2\n",
    )
    code = (
        "import os, tasks; from rq.workers import Workers; from rq.workers.pool import StartedOverError\n"
        "try: [print(n) for n in Workers.chosen().anywhere([]).run(tasks.die_once, [os.path.abspath('died')])]\n"
        "except StartedOverError: print('again')"
    )
    assert project.run(through=[*cluster.inside, sys.executable, "-c", code], env=cluster.env).out == "1\nagain\n"


def test_nodes_that_cannot_see_the_dumps(project, cluster, alone):
    (project.folder / "private").mkdir()
    mounted = ["unshare", "--mount", "sh", "-ec", f'mount --bind {alone.folder}/exp private; exec "$@"', "sh"]
    done = project.run("ingest", "private", exit=2, through=[*cluster.inside, *mounted], env=cluster.env)
    assert f"can't see {project.folder}/private/0.jsonl" in done.err
    assert project.volumes() == []


def test_nodes_that_lack_a_library(project, cluster):
    project.write("libraries/only_here.py", "def work(task):\n    yield task\n")
    code = (
        "import only_here, rq; from rq.workers import Workers\n"
        "try: list(Workers.chosen().anywhere([]).run(only_here.work, [1]))\n"
        "except rq.Error as error: print(error)"
    )
    code = f"import sys; sys.path.append('libraries')\n{code}"
    assert (
        "-m pip install only_here"
        in project.run(through=[*cluster.inside, sys.executable, "-c", code], env=cluster.env).out
    )


def test_an_absent_cluster(project):
    project.load([{}])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        for command in (["ingest", "exp"], ["find", "a"], ["search", "a"]):
            assert f"no Ray cluster answers at {address}" in project.run(*command, "--ray", address, exit=2).err
        assert project.run("find", "a", "--count", "--ray", "", env={"RQ_RAY": address}).out == "1\n"


@pytest.mark.parametrize("address", ["local", "ray://127.0.0.1:1", "127.0.0.1", "127.0.0.1:port"])
def test_an_address_that_is_not_a_head_starts_nothing(project, address):
    project.write("exp/1.jsonl", [record()])
    assert "HOST:PORT" in project.run("ingest", "exp", "--ray", address, exit=2).err


def test_a_single_file_says_that_it_does_without_ray(project):
    project.write("exp/1.jsonl", [record()])
    assert "Not using Ray" in project.run("ingest", "exp", "--db", "one.db", "--ray", "127.0.0.1:1").err
