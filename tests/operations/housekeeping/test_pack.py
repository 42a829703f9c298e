import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import folders
from support.endpoints import completion, endpoint, served
from support.folders import GOLD, imported, own_set, tree
from support.language_models import ANSWERS
from support.report import built
from support.sharing import records_in_any_order
from support.small_studies import frames, run, study
from support.studies import Maker, answers, pair_set

import seedwise
from seedwise import SeedwiseError
from seedwise.backends.prompted.local import LocalPromptedBackend
from seedwise.data.notes import Note
from seedwise.data.stress import stressed
from seedwise.planning.conditions import Scoring
from seedwise.store import files
from seedwise.store.folder import Folder
from seedwise.store.records import Failure


def letters(text):
    return re.sub(r"[\W_]+", "", text.lower())


def readable(folder):
    """All that the files hold, read without seedwise."""
    parts = []
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        if path.suffix == ".parquet":
            table = pq.read_table(path)
            parts += [str(table.to_pydict()), str(table.schema.metadata)]
        else:
            parts.append(path.read_text())
    return letters(" ".join(parts))


def test_a_pack_has_the_results_and_nothing_else(tmp_path):
    folder, rows = folders.released(tmp_path), "fcbe5ee1ded264a3"
    maps = ["runs/098a1c8a747e12fe/dynamics.parquet", f"training/text/{rows}.parquet"]
    for name in (*maps, f"training/text/{'0' * 16}.parquet"):
        files.write_parquet(folder / name, pa.table({"row": [0]}))
    results = {name for name in tree(folder) if "weights" not in name and "0" * 16 not in name}
    for name in (
        "cache/x",
        "log.txt",
        "report.html",
        "runs/098a1c8a747e12fe/checkpoint.safetensors",
    ):
        files.write_bytes(folder / name, b"x")
    before = tree(folder, times=True)
    seedwise.folder_pack(folder, tmp_path / "whole")
    seedwise.folder_pack(folder, tmp_path / "bare", text=False)
    assert tree(tmp_path / "whole").keys() == results and tree(folder, times=True) == before
    assert tree(tmp_path / "bare").keys() == results - {maps[1]}
    seedwise.folder_merge(tmp_path / "bare", tmp_path / "whole")
    assert tree(tmp_path / "bare").keys() == results
    for out in (tmp_path / "whole", folder / "study.json", folder / "cache/pack"):
        with pytest.raises(SeedwiseError, match="--out"):
            seedwise.folder_pack(folder, out)
    assert tree(tmp_path / "whole").keys() == results


def test_no_sentence_remains_in_any_kind_of_column(tmp_path, caplog):
    rows, others = own_set().rows, folders.sentences(60, 7)
    columns = {
        "id": [text.replace(" ", "_") for text in rows["hypothesis"]],
        "squeezed": [text.replace(" ", "") for text in rows["premise"]],
        "source": [text.replace(" ", "-") + "-once-more" for text in others],
        "short": ["Herons fish.", "Lynxes hunt."] * 30,
        "tokens": [text.split() for text in others],
        "as_json": [json.dumps(text.split(), separators=(",", ":")) for text in others],
        "chinese": ["一只斑马在河边追赶一只苍鹭和猞猁", "猞猁"] * 30,
        "coded": pd.Categorical(others),
        "tags": [f"crowd:downward_monotone:kind{n}" for n in range(60)],
    }
    single = pair_set("one:test", GOLD, text=folders.sentences(60, 8))
    single = single.with_rows(single.rows.drop(columns=["premise", "hypothesis"]))
    make = Maker(tmp_path / "study")
    make.runs("a", dict.fromkeys([own_set(**columns), single], answers(GOLD, 0.7, 2)))
    with make.folder.editing() as catalog:
        catalog.sets[0].notes = [Note(f'It has "{others[0][:-3]}" in "genre".')]
    failure = Failure(message=others[1], traceback=rows["premise"][0])
    make.folder.run(catalog.runs[0].id).set_failure(failure)
    texts = [*rows["premise"], *rows["hypothesis"], *rows["document"], *others, others[0][:-3]]
    texts += [*single.rows["text"], *columns["short"], *columns["chinese"]]
    whole = readable(make.path)
    assert all(letters(text) in whole for text in texts)

    seedwise.folder_pack(make.path, tmp_path / "pack", text=False)
    assert "own:test has placeholders for id, document, parse, genre" in caplog.text
    seedwise.open(tmp_path / "pack").report()
    left = readable(tmp_path / "pack")
    assert [text for text in texts if letters(text) in left] == []
    commands = ["scores --by negation,length", "scores --on own --cluster coded", "difficulty"]
    assert folders.tables(tmp_path / "pack", commands) == folders.tables(make.path, commands)


def test_no_sentence_remains_in_prompts_or_replies(tmp_path):
    quoted = frames()["test"]["premise"][0]
    prompts = [{"text": f"As in {quoted} {{premise}} {{hypothesis}}", "answers": ANSWERS}]
    with endpoint(lambda asked: completion(asked.question, f"Open: {asked.question}")) as server:
        spec = study({"lm": served(server.url, prompts=prompts, shots=3)}, evaluate=[], seeds=1)
        spec["data"]["pairs"]["test"] = frames()["test"].head(6)
        folder = run(spec, tmp_path / "study").path
    texts = {letters(text) for rows in frames().values() for text in rows["premise"]}
    for name, text in [("whole", True), ("bare", False)]:
        seedwise.folder_pack(folder, tmp_path / name, text=text)
        assert folders.tables(tmp_path / name, ["scores"]) == folders.tables(folder, ["scores"])
    whole, bare = readable(tmp_path / "whole"), readable(tmp_path / "bare")
    assert sum(text in whole for text in texts) >= 9 and not any(text in bare for text in texts)
    bare = Folder(tmp_path / "bare")
    entry, pairs = bare.catalog().runs[0], own_set()
    with pytest.raises(SeedwiseError, match="needs the text of the prompt and examples of lm"):
        LocalPromptedBackend().prepare_scoring(
            bare, bare.cache, [Scoring(entry, bare.run(entry.id).record(), [pairs])]
        )
    seedwise.folder_merge(tmp_path / "bare", folder)
    for name in ("run.json", "replies.jsonl"):
        (restored,), (original,) = (
            each.glob(f"runs/*/{name}") for each in (tmp_path / "bare", folder)
        )
        assert restored.read_bytes() == original.read_bytes()


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    folder = folders.rich(tmp_path_factory.mktemp("packed") / "results")
    seedwise.folder_pack(folder, folder.with_name("pack"), text=False)
    return folder, folder.with_name("pack")


@pytest.mark.long
def test_its_report_lacks_only_the_examples_and_says_so(packed):
    whole, bare = map(built, packed)
    assert [s.name for s in bare.sections] == [
        s.name for s in whole.sections if s.name != "examples"
    ]
    hidden = ["example", "parse", "document", "genre", "deciding_word", "note"]
    for pair in zip(whole.tables, bare.tables, strict=True):
        one, other = (each.table.frame.to_dict("list") for each in pair)
        assert records_in_any_order(one, hidden) == records_in_any_order(other, hidden)
    (added,) = {c.statement for c in bare.caveats} - {c.statement for c in whole.caveats}
    assert "has no text of own:test" in added
    assert any("7 of the 60 pairs" in caveat.text for caveat in bare.caveats)


def test_what_needs_text_says_so(packed, tmp_path):
    folder, pack = Folder(packed[1]), seedwise.open(packed[1])
    info = folder.catalog().sets[0]
    (tmp_path / "vectors.txt").write_text("zebra 1 0\nheron 0 1\n")
    for ask in [
        lambda: pack.difficulty(vectors=tmp_path / "vectors.txt"),
        lambda: folder.pairs(info),
        lambda: folder.rows(info).iloc[[1, 2]].fillna("")["premise"],
        lambda: folder.derived(info, "a later release's slice"),
    ]:
        with pytest.raises(SeedwiseError, match="needs the text of own:test"):
            ask()
    with pytest.raises(SeedwiseError, match=r"no text of own:test\. Give --on the set's file"):
        imported(pack.path, "new", answers(GOLD, 0.7, 1), on="own")
    assert pack.examples(on="own")["premise"].str.fullmatch(r"\(withheld \d+\)").all()


def test_text_comes_back_with_the_sets_file_or_by_a_merge(packed, tmp_path):
    wanted = ["examples --on own --model a --by parse", "compare a b --on own --bootstrap"]
    before = folders.tables(packed[0], wanted)
    for name in ("merged", "imported", "again"):
        seedwise.folder_pack(packed[1], tmp_path / name, text=name != "again")
    assert tree(tmp_path / "again") == tree(packed[1])
    seedwise.folder_merge(tmp_path / "merged", packed[0])
    assert folders.tables(tmp_path / "merged", wanted) == before
    seedwise.folder_merge(tmp_path / "merged", packed[1])
    assert folders.tables(tmp_path / "merged", wanted) == before

    rows = own_set().rows[["premise", "hypothesis", "label"]]
    part = rows.tail(45).reset_index(drop=True)
    imported(tmp_path / "imported", "new", np.zeros((1, 45), int), on=part)
    shown = seedwise.open(tmp_path / "imported").examples(model="t5", by="genre")
    assert set(shown["premise"]) == set(part["premise"])


def test_tags_and_stress_tests_keep_their_numbers(tmp_path):
    kinds = [f"World knowledge;kind {n % 7};sort {n % 11}" for n in range(60)]
    own = own_set(kinds=kinds, quotes=[f"{text};x" for text in folders.sentences(60, 9)])
    own = replace(own, tags={"kinds": ";", "quotes": ";"})
    said = {own: answers(GOLD, 0.8, 2), stressed(own, "negation"): answers(GOLD, 0.5, 2, seed=1)}
    folder = Maker(tmp_path / "study").runs("a", said).path
    seedwise.folder_pack(folder, tmp_path / "pack", text=False, keep="kinds")
    commands = ["scores --by kinds", "stress --by passive,negation"]
    assert folders.tables(tmp_path / "pack", commands) == folders.tables(folder, commands)
    assert letters(folders.sentences(60, 9)[0]) not in readable(tmp_path / "pack")
