import os
import sys

import pytest
from hypothesis import HealthCheck, settings
from support import ENV, Project

from rq.query.text import hyperscan_engine

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=3000)
settings.register_profile("brief", settings.get_profile("seeded"), max_examples=12)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--folders", action="store_true", help="run the tests marked `folders` on folder databases")


def pytest_configure(config):
    Project.is_folder = config.getoption("--folders")
    if Project.is_folder:
        config.option.markexpr = "folders"
        settings.load_profile("brief")  # The logic has been tried on single files, and only the storage differs
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or every worker would compile rq again


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "work")
    yield project
    for process in project.started:
        process.kill()
        process.wait()


@pytest.fixture(scope="module", params=["hyperscan", "pcre2"])
def engine(request, tmp_path_factory):
    """With pcre2, Hyperscan can't be imported: not here, not by a worker and not by the command."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "pcre2":
            folder = tmp_path_factory.mktemp("no_hyperscan")
            (folder / "hyperscan.py").write_text("raise ImportError")
            patch.syspath_prepend(folder)
            patch.setitem(sys.modules, "hyperscan", None)
            patch.setitem(ENV, "PYTHONPATH", str(folder))
        _forget_engine()
        if hyperscan_engine.is_available() != (request.param == "hyperscan"):
            pytest.skip("no sound Hyperscan here")
        yield request.param
    _forget_engine()


def _forget_engine():
    hyperscan_engine.is_available.cache_clear()
    hyperscan_engine._database.cache_clear()


@pytest.fixture(scope="session")
def tokenizer_file(tmp_path_factory):
    """Ids: 0 <pad>, 1 <eos>, then the words in order."""
    from tokenizers import Tokenizer, models

    words = "<pad> <eos> <unk> what is two plus three five four tool says".split()
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "<unk>"))
    tokenizer.add_special_tokens(words[:2])
    path = tmp_path_factory.mktemp("tokenizer") / "tokenizer.json"
    tokenizer.save(str(path))
    return path
