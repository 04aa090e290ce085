"""The docs' examples run, and what is generated is current. A `shell` block is not run; `sh` and `console` are."""

import re
import runpy
import shutil
import subprocess
import sys

import pytest
from support import ENV, ROOT

from rq.formats.registry import LAYOUTS
from rq.query.raw_sql import named_queries
from rq.viewer.keys import HELP

PAGES = [ROOT / "README.md", ROOT / "skills/rq/SKILL.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, *languages):
    found = re.findall(r"^(````?)(\w+)\n(.*?)^\1$", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [(language, body) for _, language, body in found if language in languages]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh", "console", "python")], ids=lambda page: page.name
)
def test_the_examples_run(project, page):
    (project.folder / "examples").symlink_to(ROOT / "examples")
    project.ingest("examples/demo")
    for language, body in blocks(page, "sh", "console", "python"):
        if "jq " in body and not shutil.which("jq"):
            continue
        script = body.partition("\n")[0].removeprefix("$ ") if language == "console" else body
        command = [sys.executable, "-c"] if language == "python" else ["bash", "-euo", "pipefail", "-c"]
        done = subprocess.run([*command, script], cwd=project.folder, env=ENV, capture_output=True, text=True)
        assert done.returncode == 0, f"{script}\n{done.stderr}"
        for rollout_id in re.findall(r"rq show (\w{8})", body):
            project.run("show", rollout_id)


def test_the_tour_finds_the_hack(project):
    done = subprocess.run(
        ["sh", "examples/tour.sh"], cwd=ROOT, env=ENV | {"RQ_DB": project.db.path}, capture_output=True, check=True
    )
    assert "From step 11 the share of rollouts that have “sys.exit(0)”" in done.stdout.decode()
    assert done.stdout.count(b"\n") < 50


def test_the_example_run_is_what_its_generator_writes(tmp_path):
    runpy.run_path(ROOT / "examples/generate.py")["generate"](tmp_path)
    written, kept = (
        {p.relative_to(top): p.read_bytes() for p in top.rglob("*.*")} for top in (tmp_path, ROOT / "examples/demo")
    )
    assert written == kept
    assert sum(map(len, kept.values())) < 1_000_000


def test_the_command_reference_is_current():
    assert runpy.run_path(ROOT / "docs/generate.py")["command_reference"]() == (ROOT / "docs/commands.md").read_text(
        "utf-8"
    )


@pytest.mark.parametrize(
    "page, names",
    [
        ("formats", list(LAYOUTS)),
        ("sql", list(named_queries())),
        ("viewer", [key for keys, _ in HELP for key in keys.split()]),
    ],
)
def test_the_references_leave_nothing_out(page, names):
    text = (ROOT / f"docs/{page}.md").read_text("utf-8")
    assert [name for name in names if f"`{name}`" not in text] == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), f"{name}#{anchor}"
