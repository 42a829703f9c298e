"""Downloads from a server on loopback, with files laid out as each source lays them out."""

import functools
import gzip
import hashlib
import io
import json
import os
import re
import subprocess
import sys
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from support.data import NE, C, E, N, refusal, triples
from support.servers import SILENCE, serving

from seedwise.api.data import data_fetch, data_list
from seedwise.data import cache, vectors
from seedwise.data.builtin import BUILT_IN
from seedwise.data.library import Library
from seedwise.data.notes import Note

P, H = '"Go, he said.', "n/a"
PARSES = {f"sentence{i}_{kind}": "( x )" for kind in ("binary_parse", "parse") for i in (1, 2)}


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
            archive.writestr(f"__MACOSX/{Path(name).parent}/._{Path(name).name}", b"\0\5")
    return content.getvalue()


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def tsv(*records):
    rows = [records[0], *(record.values() for record in records)]
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def snli_like(*labels, **more):
    shared = {"annotator_labels": [N], "pairID": "1n", "sentence1": P, "sentence2": H}
    return lines(*({**shared, "gold_label": label, **PARSES, **more} for label in labels))


def glue(task, label, texts=("sentence1", "sentence2")):
    row = {"index": 0, texts[0]: P, texts[1]: H}
    files = {f"{task}/{split}.tsv": tsv({**row, "label": label}) for split in ("train", "dev")}
    return zipped({**files, f"{task}/test.tsv": tsv(row)})


THREE = ("train", "dev", "test")
REVISED = tsv(
    *({"sentence1": '"""Go, he said."', "sentence2": H, "gold_label": label} for label in (E, N))
).encode()
SICK = [
    {"pair_ID": i, "sentence_A": P, "sentence_B": H, "entailment_label": label}
    | {"relatedness_score": 4.5, "entailment_AB": "A_neutral_B", "SemEval_set": part}
    for i, (label, part) in enumerate(
        [(N.upper(), "TRAIN"), (E.upper(), "TRIAL"), (C.upper(), "TEST")]
    )
]
DNLI = [{"id": "x", "label": "negative", "sentence1": P, "sentence2": H, "dtype": "e2e_sample"}]
HANS = tsv(
    {"gold_label": NE, **PARSES, "sentence1": P, "sentence2": H, "pairID": "ex0"}
    | {"heuristic": "subsequence", "subcase": "sn_NP/S", "template": "temp37"}
).encode()
FILES = {
    "snli_1.0.zip": zipped(
        {f"snli_1.0/snli_1.0_{s}.jsonl": snli_like(N, "-", captionID="1.jpg#4") for s in THREE}
    ),
    "multinli_1.0.zip": zipped(
        {
            f"multinli_1.0/multinli_1.0_{split}.jsonl": snli_like(label, genre="fiction")
            for split, label in (("train", N), ("dev_matched", E), ("dev_mismatched", C))
        }
    ),
    "SICK.zip": zipped({"SICK.txt": tsv(*SICK), "readme.txt": "SICK"}),
    "SciTailV1.1.zip": zipped(
        {f"SciTailV1.1/snli_format/scitail_1.0_{s}.txt": snli_like(N, E) for s in THREE}
        | {f"SciTailV1.1/tsv_format/scitail_1.0_{s}.tsv": "a\tb\tentails\n" for s in THREE}
    ),
    "dialogue_nli.zip": zipped(
        {
            f"dnli/dialogue_nli/dialogue_nli_{s}.jsonl": json.dumps(DNLI)
            for s in (*THREE, "verified_test")
        }
    ),
    "RTE.zip": glue("RTE", "not_entailment"),
    "QNLIv2.zip": glue("QNLI", E, ("question", "sentence")),
    "WNLI.zip": glue("WNLI", 1),
    "heuristics_train_set.txt": HANS,
    "heuristics_evaluation_set.txt": HANS,
    "breaking_nli_dataset.zip": zipped(
        {"data/dataset.jsonl": snli_like(C, category="colors"), "data/README.txt": "x"}
    ),
    "anli_v0.1.zip": zipped(
        {
            f"anli_v0.1/R{number}/{split}.jsonl": lines(
                {"uid": label, "context": P, "hypothesis": H, "label": label, "reason": "Since."}
            )
            for number, label in enumerate("enc", 1)
            for split in THREE
        }
    ),
    **dict.fromkeys(
        ["chaosNLI_snli.jsonl", "chaosNLI_mnli_m.jsonl"],
        lines(
            {"uid": "1n", "majority_label": "n", "label_count": [30, 70, 0], "old_label": "e"}
            | {"example": {"premise": P, "hypothesis": H}}
        ).encode()
        * 2,
    ),
    "MED.tsv": tsv(
        {"index": 1, "promptID": 1, "pairID": 1, "genre": "paper:upward_monotone", **PARSES}
        | {"sentence1": P, "sentence2": H, "label1": "", "gold_label": N}
    ).encode(),
    **dict.fromkeys(
        ["nmonli_train.jsonl", "nmonli_test.jsonl", "pmonli.jsonl"],
        lines(
            *({"sentence1": P, "sentence2": H, "gold_label": x, "depth": 1} for x in (N, E))
        ).encode(),
    ),
    **dict.fromkeys(
        [f"{split}.tsv" for split in THREE],
        tsv({"sentence1": '"""Go, he said."', "sentence2": H, "gold_label": C}).encode(),
    ),
    **dict.fromkeys(
        ["train.csv", "test.csv"],
        b'text,category\r\n"\nWhere is my card, please?",card_arrival\r\n'
        b'"It says ""refunded"".\nIt is not.",Refund_not_showing_up\r\n',
    ),
    "glove.6B.zip": zipped(
        {
            f"glove.6B.{width}d.txt": "".join(
                f"{word} {' '.join([str(value)] * width)}\n" for value, word in enumerate("abc")
            )
            for width in (50, 100)
        }
    ),
    "glove.840B.300d.zip": zipped({"glove.840B.300d.txt": "The" + " 0.5" * 300}),
}


def parquet(**columns):
    content = io.BytesIO()
    pd.DataFrame(columns).to_parquet(content)
    return content.getvalue()


@functools.cache
def second_file(name, split):
    """In the layout of each set's second source, with each of its label numbers in turn."""
    if name == "sick":
        row = {"pair_ID": 1, "sentence_A": P, "sentence_B": H, "relatedness_score": 4.5}
        return tsv(*(row | {"entailment_judgment": x.upper()} for x in (E, N, C))).encode()
    texts = {"qnli": ("question", "sentence")}.get(name, ("sentence1", "sentence2"))
    if name in ("rte", "qnli", "wnli"):
        labels = [-1, -1] if split == "test" else [0, 1]
        return parquet(**{texts[0]: P, texts[1]: H}, label=labels, idx=[0, 1])
    if name == "dnli":
        further = {"triple1": [["i", "like", "tea"]] * 3, "dtype": "e2e_sample", "id": list("abc")}
        words = ["positive", "neutral", "negative"]
        return parquet(label=[0, 1, 2], sentence1=P, sentence2=H, original_label=words, **further)
    further = {
        "mnli": {"promptID": 7, "pairID": "7n", "premise_parse": "( x )", "genre": "fiction"},
        "anli": {"uid": list("abc"), "reason": "Since."},
    }
    return parquet(**further.get(name, {}), premise=P, hypothesis=H, label=[0, 1, 2])


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Every built-in address is replaced before downloads are allowed.

    `faults` are for the next requests. `first` is a lasting fault of the makers' own addresses.
    """
    files = {}

    def answer(request):
        fault = server.faults.pop(0) if server.faults else None
        if not request.path.startswith("/second/"):
            fault = fault or server.first
        body = files.get(request.path)
        if request.headers["User-Agent"].startswith("python-requests"):  # as Zenodo has done
            return 403, b""
        if fault == "silent":
            return SILENCE
        if fault in ("busy", "gone") or body is None:
            return 503 if fault == "busy" else 404, b""
        time.sleep(0.5 * (fault == "slow"))
        sent = {"cut": body[:50], "changed": body[::-1]}.get(fault, body)
        return 200, sent, {"Content-Length": len(body)}

    def served(download, content=None, folder=""):
        path = f"{folder}/{download.name}"
        files[path] = content or FILES[download.name]
        checksum = hashlib.sha256(files[path]).hexdigest()
        return cache.Download(download.name, checksum, (server.url + path,))

    def moved(owner):
        if (revisions := getattr(owner, "revisions", None)) is None:
            return replace(owner, download=served(owner.download))
        revisions = {kind: served(file, REVISED, f"/{kind}") for kind, file in revisions.items()}
        return replace(owner, download=served(owner.download), revisions=revisions)

    with serving(answer) as server:
        server.faults, server.first = [], None
        for name, builtin in BUILT_IN.items():
            splits = {key: moved(split) for key, split in builtin.splits.items()}
            if second := builtin.second:
                others = {
                    split: [served(d, second_file(name, split), f"/second/{name}") for d in own]
                    for split, own in second.files.items()
                }
                second = replace(second, files=others)
            monkeypatch.setitem(BUILT_IN, name, replace(builtin, splits=splits, second=second))
        for name, known in vectors.KNOWN.items():
            second = served(known.second, FILES[known.second.name] + b"other bytes", "/second")
            monkeypatch.setitem(vectors.KNOWN, name, replace(moved(known), second=second))
        monkeypatch.setenv("SEEDWISE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("SEEDWISE_OFFLINE")
        monkeypatch.setattr(cache, "PAUSES", (0, 0))
        yield server


def cached_files():
    return [p.name for p in cache.cache_dir().rglob("*") if p.is_file() and p.suffix != ".lock"]


EXPECTED = {
    "snli": ("test", [N, None]),
    "mnli": ("matched", [E]),
    "sick": ("test", [C]),
    "scitail": ("test", [NE, E]),
    "dnli": ("test", [C]),
    "rte": ("validation", [NE]),
    "qnli": ("validation", [E]),
    "wnli": ("validation", [E]),
    "hans": ("test", [NE]),
    "breaking-nli": ("test", [C]),
    "anli": ("test", [E, N, C]),
    "chaosnli-snli": ("test", [N, N]),
    "chaosnli-mnli": ("test", [N, N]),
    "med": ("test", [NE]),
    "monli": ("test", [NE, E]),
    "counterfactual-snli": ("test", [C, E, N, E, N]),
    "counterfactual-original": ("test", [C]),
    "counterfactual-premise": ("test", [C]),
    "counterfactual-hypothesis": ("test", [C]),
}


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name != "banking77"])
def test_every_set_of_pairs_downloads_once_and_reads_from_its_sources_layout(server, name):
    assert data_fetch(name)["on"].tolist() == [f"{name}:{s}" for s in BUILT_IN[name].splits]
    pairs = Library().load(name)
    split, labels = EXPECTED[name]
    assert (pairs.split, triples(pairs)) == (split, [(P, H, label) for label in labels])
    assert set(BUILT_IN[name].slices) <= set(pairs.rows)
    assert pairs.rows.filter(regex="parse|reason|annotator|label_|_label").empty
    assert len(server.requests) == len(set(server.requests))
    assert data_list().set_index("name").loc[name, "source"] == "cache"


def test_banking77_downloads_once_and_keeps_line_breaks_inside_quoted_texts(server):
    assert data_fetch("banking77")["on"].tolist() == ["banking77:train", "banking77:test"]
    pairs = Library().load("banking77")
    assert pairs.rows[["text", "label"]].to_numpy().tolist() == [
        ["Where is my card, please?", "card_arrival"],
        ['It says "refunded".\nIt is not.', "refund_not_showing_up"],
    ]
    assert (pairs.on, len(pairs.labels)) == ("banking77:test", 77)
    assert server.requests == ["/train.csv", "/test.csv"]
    listed = data_list().set_index("name").loc["banking77"]
    assert (listed["source"], listed["licence"]) == ("cache", "CC BY 4.0")


@pytest.mark.parametrize("split", ["train", "test"])
def test_a_local_copy_of_banking77_has_the_pinned_checksum_and_the_published_rows(
    local_sets, split
):
    path = local_sets / f"intents/banking77_{split}.csv.gz"
    published, pairs = BUILT_IN["banking77"].splits[split], Library().load(f"banking77:{split}")
    content = gzip.decompress(path.read_bytes())
    assert hashlib.sha256(content).hexdigest() == published.download.sha256
    assert (pairs.labelled, pairs.rows["label"].nunique(), pairs.notes) == (published.rows, 77, ())
    # Runs on the plain file keep their ids under the built-in name.
    plain = Library().load(str(path))
    assert (pairs.labels, pairs.fingerprint) == (plain.labels, plain.fingerprint)


def test_every_address_is_pinned_with_its_own_checksum_and_only_data_is_fetched():
    owners = [*vectors.KNOWN.values(), *(s for b in BUILT_IN.values() for s in b.splits.values())]
    downloads = {owner.download for owner in owners} | {k.second for k in vectors.KNOWN.values()}
    downloads |= {d for b in BUILT_IN.values() if b.second for d in b.second.downloads}
    assert len({download.sha256 for download in downloads}) == len(downloads)
    for download in downloads:
        assert len(bytes.fromhex(download.sha256)) == 32
        assert download.name.endswith((".zip", ".txt", ".jsonl", ".csv", ".tsv", ".parquet"))
        for url in (url for url in download.urls if re.search("huggingface|github|jsdelivr", url)):
            assert re.search("[/@][0-9a-f]{40}/", url), url
    for builtin in BUILT_IN.values():
        assert builtin.second or all(len(s.download.urls) > 1 for s in builtin.splits.values())
        assert builtin.second is None or builtin.second.files.keys() == builtin.splits.keys()


SECOND = {"rte": [E, NE], "qnli": [E, NE], "wnli": [NE, E], "anli": [E, N, C] * 3}


@pytest.mark.parametrize("name", [name for name, builtin in BUILT_IN.items() if builtin.second])
def test_a_second_source_stands_in_whole_and_is_named(server, name, caplog):
    server.first = "gone"
    pairs = Library().load(name)
    assert triples(pairs) == [(P, H, label) for label in SECOND.get(name, [E, N, C])]
    assert Note(BUILT_IN[name].second.note) in pairs.notes and "another copy" in caplog.text
    assert set(BUILT_IN[name].slices) <= set(pairs.rows)
    assert pairs.rows.filter(regex="parse|reason|original").empty

    server.first, asked = None, len(server.requests)  # it keeps to the edition that it has
    assert len(data_fetch(name)) == len(BUILT_IN[name].splits)
    assert Library().load(name).fingerprint == pairs.fingerprint and len(server.requests) == asked
    assert data_list().set_index("name").loc[name, "source"] == "cache"


@pytest.mark.long
def test_a_silent_first_source_is_asked_once_and_left_within_seconds(server):
    server.first, began = "silent", time.monotonic()
    assert "SemEval" in Library().load("sick").notes[0].text
    assert time.monotonic() - began < 30 and server.requests.count("/SICK.zip") == 1


def test_a_local_copy_of_sicks_other_edition_is_named_too(local_sets):
    assert "SemEval-2014 version" in " ".join(note.text for note in Library().load("sick").notes)


def test_a_refusing_proxy_is_named_and_asked_once_for_each_address(server, monkeypatch):
    split = BUILT_IN["hans"].splits["test"]
    download = replace(split.download, urls=(split.download.urls[0].replace("http", "https"),))
    with serving(lambda request: (403, b"")) as proxy:
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("https_proxy", proxy.url)
        assert (
            "the proxy" in refusal(cache.fetch_first, [[download]], "") and len(proxy.requests) == 1
        )


def test_gloves_second_archive_has_a_checksum_of_its_own(server):
    server.first = "gone"
    assert vectors.read_vectors("glove.6B.50d", ["b"], Path())[0] == ["b"]
    assert server.requests == ["/glove.6B.zip", "/second/glove.6B.zip"]


@pytest.mark.parametrize("umask", [0o002, 0o077])
def test_a_download_follows_the_umask(server, umask):
    earlier = os.umask(umask)
    try:
        path = Path(data_fetch("rte")["path"][0])
    finally:
        os.umask(earlier)
    assert path.stat().st_mode & 0o777 == 0o666 & ~umask


@pytest.mark.parametrize("fault", ["busy", "cut", "changed"])
def test_a_passing_fault_is_retried_with_progress(server, fault, caplog):
    caplog.set_level("INFO")
    server.faults += [fault, fault]
    assert Library().load("rte").labelled == 1
    assert len(server.requests) == 3 and cached_files() == ["RTE.zip"]
    assert "Downloading RTE.zip" in caplog.text


@pytest.mark.parametrize(
    ("fault", "cause"), [("busy", "answered 503"), ("cut", "failed"), ("changed", "checksum")]
)
def test_a_lasting_fault_caches_nothing_and_says_how_to_supply_a_copy(server, fault, cause):
    server.faults += [fault] * 6
    message = refusal(Library().load, "rte")
    assert cause in message and "SEEDWISE_DATA" in message and "[data.rte]" in message
    assert cached_files() == []


def test_a_second_address_stands_in_for_the_first(server):
    download = BUILT_IN["rte"].splits["train"].download
    download = replace(download, urls=(download.urls[0] + ".gone", *download.urls))
    cache.fetch_first([[download]], "")
    assert download.path.read_bytes() == FILES["RTE.zip"]


def test_a_damaged_cache_is_fetched_again_and_a_killed_downloads_remains_go(server):
    path = Path(data_fetch("rte")["path"][0])
    path.write_bytes(b"damaged")
    path.with_name("tmpabc").write_bytes(b"half")
    assert Library().load("rte").labelled == 1
    assert cached_files() == ["RTE.zip"]


def test_offline_asks_no_server_and_takes_an_archive_placed_by_hand(server, monkeypatch):
    monkeypatch.setenv("SEEDWISE_OFFLINE", "1")
    path = BUILT_IN["rte"].splits["train"].download.path
    assert str(path) in refusal(Library().load, "rte")
    path.parent.mkdir(parents=True)
    path.write_bytes(FILES["RTE.zip"])
    assert Library().load("rte").labelled == 1
    assert server.requests == []


def test_a_cache_that_cannot_be_written_is_named(server, tmp_path):
    (tmp_path / "cache").touch()
    assert "SEEDWISE_CACHE" in refusal(Library().load, "rte")


def test_several_processes_share_one_download(server):
    server.faults.append("slow")
    download = BUILT_IN["rte"].splits["train"].download
    code = f"from seedwise.data.cache import *; fetch_first([[{download!r}]], '')"
    workers = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(3)]
    assert [worker.wait(60) for worker in workers] == [0, 0, 0]
    assert len(server.requests) == 1 and download.path.read_bytes() == FILES["RTE.zip"]


def test_glove_comes_from_its_archive_and_words_once_looked_up_are_remembered(server, monkeypatch):
    def look_up(*words, name="glove.6B.100d"):
        found, values = vectors.read_vectors(name, words, Path())
        assert values.shape == (len(found), vectors.vectors_width(name, Path()))
        return dict(zip(found, values[:, 0].tolist(), strict=True))

    assert look_up("b", "zz") == {"b": 1}
    assert look_up("c", "b") == {"b": 1, "c": 2}
    assert look_up("The", name="glove.840B.300d") == {"The": 0.5}
    (cache.cache_dir() / "vectors" / "glove.840B.300d.parquet").write_bytes(b"damaged")
    assert look_up("The", name="glove.840B.300d") == {"The": 0.5}
    assert len(server.requests) == 2
    vectors.KNOWN["glove.6B.100d"].download.path.unlink()
    monkeypatch.setenv("SEEDWISE_OFFLINE", "1")
    assert look_up("c", "zz") == {"c": 2}
    assert "[vectors]" in refusal(look_up, "a")
