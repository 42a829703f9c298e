"""Every public verb has an example, and it runs."""

import doctest
import inspect
import shutil

import pytest
from support.marks import long_except
from support.reference import public_verbs
from support.report import hans_like
from support.studies import Maker, answers, pair_set
from support.surface import FORMAT_1

import seedwise
from seedwise.data.stress import stressed


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = shutil.copytree(FORMAT_1, tmp_path_factory.mktemp("examples") / "home")
    shutil.copytree(FORMAT_1 / "results", home / "results/study")
    shutil.copy(home / "pairs-test.csv", home / "test.csv")
    (home / "guesses.txt").write_text("neutral\nentailment\n" * 6)
    hans, gold = hans_like(each=2)
    Maker(home / "results/study").runs("t0", {hans: answers(gold, 0.7, 2, 2)}, origin="imported")
    plain = pair_set("few:test", [0, 1, 2])
    edits = dict.fromkeys([plain, stressed(plain, "typos")], answers([0, 1, 2], 0.7, 2))
    Maker(home / "results/study").runs("t1", edits, origin="imported").dynamics("bert", plain)
    return home


@pytest.mark.parametrize(
    "name", long_except(public_verbs().keys() - {"study.report", "study.figures"}, public_verbs())
)
def test_a_verb_has_an_example_that_runs(name, home, monkeypatch):
    monkeypatch.chdir(home)
    examples = doctest.DocTestParser().get_examples(inspect.getdoc(public_verbs()[name]))
    assert examples and name.rpartition(".")[2] in examples[0].source
    names = {"seedwise": seedwise, "study": seedwise.open("results/study")}
    for example in examples:
        if not example.options.get(doctest.SKIP):  # it downloads, or takes a minute
            exec(example.source, names)
