import pytest

from seedwise.store import shareable
from seedwise.store.records import Machine, RunRecord


def shown(**settings):
    return shareable.record(RunRecord(settings=settings)).settings


@pytest.mark.parametrize(
    "path",
    [
        *["/home/private/bert", "/home/private/bert/", "~/private/bert", "../private/bert"],
        *["./private/bert", "a/private/bert", r"C:\Users\private\bert", r"\\private\share\bert"],
        "/home/private files/bert",
    ],
)
@pytest.mark.parametrize("key", ["pretrained", "vectors", "after", "a_later_setting"])
def test_a_path_becomes_its_last_part_and_a_hash(key, path):
    short = shown(**{key: path})
    assert short[key].startswith("bert (hash ") and "private" not in short[key]
    assert shown(**short) == short != shown(**{key: path.replace("private", "other")})


def test_names_that_are_no_paths_stay():
    settings = {"pretrained": "microsoft/deberta-v3-base", "revision": "refs/pr/1"}
    settings |= {"vectors": "glove.6B.50d", "loss": "mine.py:loss", "row_weights": "cost/row"}
    settings |= {"served_model": "accounts/org/models/smol", "extra_train": ["snli:train"]}
    assert shown(**settings) == settings


def test_a_file_has_one_hash_wherever_it_is_kept():
    def at(place):
        identity = {"settings": {"pretrained": "0123456789abcdef"}}
        return RunRecord(settings={"pretrained": place}, source=place, identity=identity)

    one, other = (shareable.record(at(f"/home/{user}/bert")) for user in "ab")
    assert one == other and one.source == "bert (hash 01234567)"


@pytest.mark.parametrize(
    "message",
    [
        "It failed at '/home/a private/x'.",
        "It failed at 'private/weights.txt'",
        r"It failed at C:\private\x.",
        "It failed at https://private.example/private/v1, which said private.",
        "It failed at 10.1.2.3, which is private.",
        "It failed at private has 0.1.0. Install one release everywhere and run it again.",
    ],
)
def test_a_message_ends_before_its_first_path_or_address(message):
    machine = Machine(hardware="x", device="cpu", path="plain", precision="bf16", threads=1)
    record = RunRecord(machines=[machine.model_copy(update={"reason": message})])
    cut = shareable.record(record).machines[0].reason
    assert cut.startswith("It failed at [") and "private" not in cut and "10.1" not in cut
    assert shareable.message(cut) == cut


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("/private/loss.py, line 7: FileNotFoundError: private", "FileNotFoundError"),
        ("http://private/v1 answers HTTP 404: no route private", "HTTP 404"),
    ],
)
def test_a_cut_message_keeps_the_kind_of_error(message, kind):
    cut = shareable.message(message)
    assert kind in cut and "private" not in cut and shareable.message(cut) == cut


def test_a_message_without_one_is_whole():
    text = "The loss is NaN at step 3: 0.5 was the last."
    assert shareable.message(text) == text
