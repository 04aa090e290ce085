import pytest
from hypothesis import HealthCheck, settings
from support import Project

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=3000)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "work")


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
