"""Checkpoints from a Hub on loopback: one that answers, one that is silent, and behind a proxy."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.cli import records
from support.language_models import QWEN3_5_SHARDS, in_shards
from support.models import as_pickled, tiny_checkpoint
from support.networks import LABELS
from support.servers import SILENCE, serving
from support.small_studies import frames

ENCODER_FILES = ["sentence_bert_config.json", "2_Dense/config.json", "2_Dense/model.safetensors"]
FIND = """
import logging, sys
from pathlib import Path
from seedwise.errors import ModelError
from seedwise.models.hub import checkpoints

logging.basicConfig(level="INFO", format="%(message)s", stream=sys.stdout)
for name in sys.argv[1:]:
    try:
        print("found", checkpoints.find(name, None, Path()).fingerprint)
    except ModelError as error:
        print("refused", error)
"""


@pytest.fixture(scope="module")
def revisions(tmp_path_factory):
    """`main` has both forms of its weights, and `old` has other weights, pickled only."""
    home = tmp_path_factory.mktemp("revisions")
    main, old, later = (
        tiny_checkpoint(home / name, labels=LABELS, seed=seed) for seed, name in enumerate("abc")
    )
    shutil.copy(as_pickled(old) / "pytorch_model.bin", main)
    sharded = in_shards(tiny_checkpoint(home / "d", labels=LABELS), QWEN3_5_SHARDS)
    shutil.copy(main / "model.safetensors", sharded / "consolidated.safetensors")
    encoder = shutil.copytree(main, home / "e")
    modules = [{"path": path, "type": "sentence_transformers.Any"} for path in ("", "2_Dense")]
    (encoder / "modules.json").write_text(json.dumps(modules))
    for name in (
        *ENCODER_FILES,
        "2_Dense/pytorch_model.bin",
        "2_Dense/code.py",
        "onnx/config.json",
    ):
        (encoder / name).parent.mkdir(exist_ok=True)
        (encoder / name).write_text("{}")
    return {"encoder": encoder, "main": main, "old": old, "next": later, "sharded": sharded}


@pytest.fixture
def hub(revisions):
    commits = {hashlib.sha1(name.encode()).hexdigest(): name for name in revisions}

    def answer(request):
        path = request.path.partition("?")[0]
        asked = re.fullmatch(
            r"/api/models/we/\w+(?:/revision/(\w+))?|/we/\w+/resolve/(\w+)/(.+)", path
        )
        if asked is None:
            return 404, b"", {"X-Error-Code": "RepoNotFound"}
        if asked[3] in server.failing:
            return 403, b""
        revision = asked[1] or asked[2] or "main"
        revision = server.head if revision == "main" else revision
        if (revision := commits.get(revision, revision)) not in revisions:
            return 404, b"", {"X-Error-Code": "RevisionNotFound"}
        commit = hashlib.sha1(revision.encode()).hexdigest()
        if asked[3]:
            body = (revisions[revision] / asked[3]).read_bytes()
            return 200, body, {"X-Repo-Commit": commit, "ETag": hashlib.sha256(body).hexdigest()}
        paths = filter(Path.is_file, revisions[revision].rglob("*"))
        files = [{"rfilename": path.relative_to(revisions[revision]).as_posix()} for path in paths]
        return 200, json.dumps({"id": "we/model", "sha": commit, "siblings": files}).encode()

    with serving(answer) as server:
        server.head, server.failing = "main", set()  # what the branch points at; refused files
        yield server


def environment(home, endpoint, **more):
    inherited = {k: v for k, v in os.environ.items() if not re.search("^hf_|_proxy$", k.lower())}
    settings = {"HF_HOME": str(home), "HF_ENDPOINT": endpoint, "HF_HUB_DISABLE_TELEMETRY": "1"}
    return inherited | settings | more


def find(home, endpoint, *names, **more):
    """Return the program's output, and the seconds that it took."""
    began, command = time.monotonic(), [sys.executable, "-c", FIND, *(names or ["we/model"])]
    output = subprocess.check_output(command, env=environment(home, endpoint, **more), text=True)
    return output, time.monotonic() - began


def found_names(output):
    return re.findall(r"^found (\w+)", output, re.M)


def test_one_form_of_the_weights_is_fetched_once(hub, tmp_path):
    first = found_names(find(tmp_path, hub.url)[0])
    assert first and not any("pytorch_model.bin" in path for path in hub.requests)
    hub.requests.clear()
    assert found_names(find(tmp_path, hub.url)[0]) == first
    assert not any("/resolve/" in path for path in hub.requests)


def test_an_encoders_modules_are_fetched_and_leave_the_fingerprint_alone(hub, tmp_path, revisions):
    hub.head = "encoder"
    found = found_names(find(tmp_path, hub.url, "we/model", str(revisions["main"]))[0])
    (folder,) = tmp_path.glob("hub/*/snapshots/*")
    fetched = {path.relative_to(folder).as_posix() for path in folder.rglob("*.*")}
    usual = {path.name for path in revisions["main"].iterdir()}
    assert fetched - usual == {"modules.json", *ENCODER_FILES} and found[0] == found[1]


@pytest.mark.long
def test_cached_models_work_offline_behind_a_refusing_proxy_and_with_a_silent_hub(hub, tmp_path):
    names = [f"we/model{number}" for number in range(7)]
    expected = found_names(find(tmp_path, hub.url, *names)[0])
    assert len(expected) == 7
    hub.requests.clear()
    assert found_names(find(tmp_path, hub.url, *names, HF_HUB_OFFLINE="1")[0]) == expected
    assert hub.requests == []
    with serving(lambda request: (403, b"")) as proxy:
        secure = hub.url.replace("http", "https")
        output, _ = find(tmp_path, secure, *names, HTTPS_PROXY=proxy.url)
    assert (
        found_names(output) == expected and "ProxyError" in output and "HF_HUB_OFFLINE=1" in output
    )
    with serving(lambda request: SILENCE) as silent:
        output, seconds = find(tmp_path, silent.url, *names)
    assert found_names(output) == expected and seconds < 30 and len(silent.requests) == 1


def test_a_cached_model_is_used_when_one_files_download_fails(hub, tmp_path):
    expected = found_names(find(tmp_path, hub.url)[0])
    (settings,) = tmp_path.glob("hub/*/snapshots/*/tokenizer_config.json")
    settings.unlink()
    hub.failing = {settings.name}
    output, _ = find(tmp_path, hub.url)
    assert found_names(output) and "Using the cached we/model" in output
    hub.failing = set()
    assert found_names(find(tmp_path, hub.url)[0]) == expected


@pytest.mark.long
def test_a_failed_update_leaves_the_cached_model_in_use_until_the_new_one_is_whole(hub, tmp_path):
    older = found_names(find(tmp_path, hub.url)[0])
    hub.head, hub.failing = "next", {"model.safetensors"}
    output, _ = find(tmp_path, hub.url)
    assert found_names(output) == older and "Using the cached we/model" in output
    assert found_names(find(tmp_path, hub.url, HF_HUB_OFFLINE="1")[0]) == older
    hub.failing = set()
    newer = found_names(find(tmp_path, hub.url)[0])
    assert newer and newer != older
    assert found_names(find(tmp_path, hub.url, HF_HUB_OFFLINE="1")[0]) == newer


@pytest.mark.long
def test_the_shards_that_the_index_lists_are_fetched_and_all_must_be_cached(hub, tmp_path):
    hub.head = "sharded"
    expected = found_names(find(tmp_path, hub.url)[0])
    assert expected and not any("consolidated" in path for path in hub.requests)
    assert found_names(find(tmp_path, hub.url, HF_HUB_OFFLINE="1")[0]) == expected
    (shard,) = tmp_path.glob(f"hub/*/snapshots/*/{QWEN3_5_SHARDS.format(1)}")
    shard.unlink()
    assert "nor in the Hugging Face cache" in find(tmp_path, hub.url, HF_HUB_OFFLINE="1")[0]


@pytest.mark.long
def test_a_model_that_is_not_cached_is_refused_with_the_true_cause(hub, tmp_path):
    assert "Check the spelling" in find(tmp_path, hub.url, "they/model")[0]
    assert "HF_HUB_OFFLINE is set" in find(tmp_path, hub.url, HF_HUB_OFFLINE="1")[0]
    with serving(lambda request: (403, b"")) as proxy:
        output, _ = find(tmp_path, hub.url.replace("http", "https"), HTTPS_PROXY=proxy.url)
    assert "ProxyError" in output and "spelling" not in output
    with serving(lambda request: SILENCE) as silent:
        output, seconds = find(tmp_path, silent.url, HF_HUB_ETAG_TIMEOUT="1000")
    assert "no answer in 20 s" in output and seconds < 30


@pytest.mark.long
def test_a_revision_is_evaluated_and_later_commands_find_it_again(hub, revisions, tmp_path):
    frames()["test"].head(5).to_csv(tmp_path / "pairs.csv", index=False)
    options = {"cwd": tmp_path, "env": environment(tmp_path, hub.url)}
    evaluate = "evaluate", "out", "--on", "pairs.csv", "--checkpoint"
    records(*evaluate, "we/model", "--revision", "old", **options)
    records(*evaluate, revisions["old"], "--model", "folder", **options)
    stored = records("predictions", "out", "--model", "folder", **options)
    again = records("predict", "out", "pairs.csv", "--model", "model", **options)
    assert [row["p_neutral"] for row in again] == pytest.approx([r["p_neutral"] for r in stored])
    for arguments, message in [
        (["we/model", "--revision", "gone"], 'has no revision "gone"'),
        ([revisions["old"], "--revision", "old"], "is a folder"),
    ]:
        with pytest.raises(AssertionError, match=message):
            records(*evaluate, *arguments, **options)
