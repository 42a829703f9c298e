"""Typed notes and citation keys, and how the sentences of earlier formats become them."""

from dataclasses import astuple
from pathlib import Path

import pandas as pd
import pytest

from seedwise.data.builtin import BUILT_IN
from seedwise.data.library import load_source
from seedwise.data.samples import sampled
from seedwise.store import migrate, shareable
from seedwise.store.catalog import Catalog


def lifted(**training):
    """Return the catalog of a format-2 folder whose only content is the training set `own`."""
    info = {"fingerprint": "a" * 16, "rows": 9, **training}
    stored = {"format": 2, "entries": [], "sets": [], "training": {"own": info}}
    return Catalog.from_json(migrate.catalog(stored, Path()))


def reviewed_set():
    rows = {
        "text": [f"text number {n}" for n in range(1_200)],
        "label": ["ham", "spam"] * 600,
        "state": ["accept", "reject", "accept"] * 400,
        "site": "/private/x",
    }
    return load_source(pd.DataFrame(rows), {"where": {"site": "/private/x"}}, name="own")


def test_an_old_sentence_becomes_the_note_that_is_written_today():
    pairs = sampled(reviewed_set(), 10)
    pairs = pairs.with_note("is a partial copy: 1 of 2 rows.", "partial_copy")
    pairs = pairs.with_note("leaves out 2 texts for which a prediction was blank.", "blank_rows")
    notes = lifted(notes=[note.text for note in pairs.notes]).training["own"].notes
    assert [note.kind for note in notes] == ["plain", "sample", "partial_copy", "blank_rows"]
    assert list(map(astuple, notes)) == list(map(astuple, pairs.notes))


@pytest.mark.parametrize("values", [" state=ok", " 'site=/private/x,state=a\nb'", "=-x=1"])
def test_a_shared_note_keeps_its_slashes_and_loses_the_values_in_its_advice(values):
    text = 'This is the copy stanfordnlp/snli. "yes / no" and "a/b/c" differ on 3 and/or 4 rows.'
    advice = "Choose the rows to keep with --where{}, or with `where` in the set's [data] table."
    catalog = lifted(notes=[text, advice.format(values)])
    shareable.replace_notes(catalog)
    notes = catalog.training["own"].notes
    assert [(note.text, note.private) for note in notes] == [(text, ""), (advice.format(""), "")]


def test_a_new_note_is_shared_without_the_values_in_its_advice():
    (note,) = reviewed_set().notes
    assert "/private/x" in note.text and "/private/x" not in repr(note.shared())


def test_a_leak_follows_its_models_new_name():
    sentence = "1,200 pairs of own:test occur in {}'s extra_train rows."
    catalog = lifted(notes=[sentence.format("bert")]).with_model_names(str.upper)
    assert [leak.text for leak in catalog.training["own"].leaks] == [sentence.format("BERT")]
    assert not catalog.training["own"].notes


@pytest.mark.parametrize("name", BUILT_IN)
def test_an_old_citation_becomes_keys_and_an_unknown_one_stays(name):
    unknown = "Clark et al. 2019, BoolQ"
    info = lifted(citation=f"{BUILT_IN[name].credit}; {unknown}").training["own"]
    assert info.citation == (*BUILT_IN[name].citation, unknown)
