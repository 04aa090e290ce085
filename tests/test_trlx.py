import json

import pytest

import rq

ELEMENT = {"query_tensor": [0, 0, 0, 3, 4], "response_tensor": [8, 1, 0, 0, 0]}
PER_TOKEN = {"rewards": [-0.25, 1.0], "values": [0.5, 0.75], "logprobs": [-1.0, -2.0]}


def write_run(project, config):
    project.write("exp/run-1/config.json", {"method": {}, "model": {}, "train": {}} | config)
    project.write("exp/run-1/epoch-999999999.5.json", json.dumps([ELEMENT], indent=2))
    project.write("exp/run-1/epoch-1690000000.25.json", json.dumps([ELEMENT | PER_TOKEN], indent=2))


@pytest.mark.parametrize("section", ["tokenizer", "model"])
def test_the_configured_tokenizer_is_used_if_it_is_on_this_disk(project, tokenizer_file, section):
    write_run(project, {section: {"tokenizer_path": str(tokenizer_file.parent)}})
    assert project.ingest()["skipped"] == 1
    assert project.values("step input output score tokens") == [
        (0, "what is", "five", None, 1),
        (1, "what is", "five", 0.75, 1),
    ]
    assert "numbered from 0" in " ".join(project.db.info()[0]["notes"])


def test_without_a_tokenizer_the_ids_are_kept_and_the_command_is_given(project, tokenizer_file):
    write_run(project, {"tokenizer": {"tokenizer_path": "no-such-org/no-such-model"}})
    assert "rq ingest exp --tokenizer no-such-org/no-such-model" in project.run("ingest", "exp").err
    assert project.values("output chars extra")[0] == (None, None, ELEMENT)
    assert "no text" in project.run("find", "five", exit=1).err
    project.ingest(tokenizer=tokenizer_file)
    assert (project.values("output", search="five"), len(project.db.info())) == (["five"] * 2, 1)


def test_tokens_are_shown_with_padding_collapsed(project, tokenizer_file):
    write_run(project, {})
    project.ingest(tokenizer=tokenizer_file)
    rollout_id = project.values("id")[1]
    assert [
        (row["token"], row["count"], row["reward"], row["value"])
        for row in project.rows("show", rollout_id, "--tokens", "--json")
    ] == [
        ("<pad>", 3, None, None),
        ("what", 1, None, None),
        ("is", 1, None, None),
        ("five", 1, -0.25, 0.5),
        ("<eos>", 1, 1.0, 0.75),
        ("<pad>", 3, None, None),
    ]
    assert "<pad>×3 special" in project.run("show", rollout_id, "--tokens").out


def test_the_all_null_file_is_explained(project):
    project.write("exp/epoch-1690000000.1.json", json.dumps([None] * 128, indent=2))
    with pytest.raises(rq.IngestError, match="known bug of trlX"):
        project.ingest()
