"""A set's name in place of a split's file."""

import pytest
from support.data import made_up, refusal

from seedwise.data.library import Library
from seedwise.spec.data import DataSpec

OTHER = {"train": made_up(30), "validation": made_up(20, seed=1), "test": made_up(10, seed=2)}
MINE = made_up(40, seed=3).rename(columns={"premise": "evidence"})


def library(**mine):
    return Library({"other": DataSpec(**OTHER), "mine": DataSpec(**mine)})


@pytest.mark.parametrize("name", ["other:validation", "other"])
def test_a_split_is_read_as_the_named_set_reads_it(name):
    sets = library(train=MINE, premise="evidence", validation=name, test="other")
    data = sets.training("mine")
    assert (len(data.train.rows), data.validation.on) == (40, "mine:validation")
    assert data.validation.fingerprint == sets.load("other:validation").fingerprint
    assert data.held_out.fingerprint == sets.load("other:test").fingerprint


def test_a_holdout_is_cut_from_borrowed_training_rows():
    data = library(train="other", holdout=0.3).training("mine")
    assert data.validation.on == "mine:holdout"
    assert len(data.train.rows) + len(data.validation.rows) == 30


def test_a_built_in_set_lends_without_a_download_until_it_is_read():
    sets = library(train=made_up(9), validation="snli:validation")
    assert not sets.training_at_hand("mine") and sets.official_rows("mine:validation") == 9842


def test_a_built_in_set_keeps_its_other_splits(local_sets):
    sets = Library({"sick": DataSpec(validation="rte:validation")})
    data = sets.training("sick")
    assert data.validation.fingerprint == sets.load("rte:validation").fingerprint
    assert data.held_out.fingerprint == Library().load("sick").fingerprint


def test_other_labels_and_circles_are_refused():
    rows = made_up(9, labels=["ham", "spam"])
    assert "label_map" in refusal(library(train=rows, validation="other").training, "mine")
    mapped = {"ham": "entailment", "spam": "neutral"}
    assert library(train=rows, validation="other", label_map=mapped).training("mine").validation
    assert "from itself" in refusal(library(train=rows, test="mine:train").training, "mine")
