"""Display names change how things are called, and nothing else."""

import pytest
from support.report import GOLD, own_set
from support.studies import Maker, answers, pair_set

from seedwise.data.notes import Note
from seedwise.errors import SpecError
from seedwise.results.display_names import named_view
from seedwise.results.select import Query
from seedwise.tables import published, scores, transfer


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    sets = [own_set("sick:test"), pair_set("sick:validation", GOLD), pair_set("hard:test", GOLD)]
    maker, scored = (
        Maker(tmp_path_factory.mktemp("named")),
        dict.fromkeys(sets, answers(GOLD, 0.8, 2)),
    )
    maker.runs("bert", scored, train="sick", settings={"pretrained": "roberta-base"})
    for model in ("lr", "lr=1", "hard"):
        maker.runs(model, scored, train="sick", origin="imported")
    with maker.folder.editing() as catalog:
        catalog.sets[2].notes.append(Note("bert wrote the hard rows."))
    return maker.folder


def shown(folder, names, field):
    return list(scores.scores(Query(named_view(folder, names))).frame[field].unique())


@pytest.mark.parametrize(
    ("names", "field", "wanted"),
    [
        ("bert=BERT, base", "model", ["BERT, base", "lr", "lr=1", "hard"]),
        ({"bert": "lr", "lr": "bert"}, "model", ["lr", "bert", "lr=1", "hard"]),
        (["lr=1 = Fast", "lr=a=b", "model:hard=H"], "model", ["bert", "a=b", "Fast", "H"]),
        (["sick=SICK", "set:hard=H"], "on", ["SICK (test)", "SICK (validation)", "H"]),
        (["sick:test=SICK", "sick=SICK"], "on", ["SICK", "SICK (validation)", "hard:test"]),
        ("sick=SICK", "train", ["SICK"]),
        ("sick:test=SICK", "train", ["sick"]),
    ],
)
def test_a_name_is_for_a_model_a_set_or_one_split(folder, names, field, wanted):
    assert shown(folder, names, field) == wanted


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("bert", "Give two names"),
        ("bret=B", 'no model or set "bret". Did you mean "bert"'),
        ("bert= ", "Give one line of text"),
        ({"bert": "a\nb"}, "Give one line of text"),
        ({"bert": 3}, "Give one line of text"),
        ("bert=a@b", "Give a name without @"),
        (["bert=A", "bert=B"], "gives bert two names"),
        (["bert=A", "lr=A"], 'both bert and lr as "A"'),
        ("bert=lr", 'both bert and lr as "lr"'),
        (["sick:test=A", "hard:test=A"], "both sick:test and hard:test"),
        (["bert=A", "sick=A"], "both bert and sick"),
        (["model:hard=A", "set:hard=A"], "both hard and hard"),
        ("hard=H", "Give --name model:hard or set:hard"),
        ("lr=1=Fast", '"lr = 1=Fast" or "lr=1 = Fast"'),
    ],
)
def test_what_is_unknown_or_could_mean_two_things_is_refused(folder, names, message):
    with pytest.raises(SpecError, match=message):
        named_view(folder, names)


@pytest.mark.parametrize(
    ("names", "field", "wanted"),
    [
        ("model:hard=H", "model", "H"),
        ("set:hard=H", "on", "H"),
        ("lr = 1=Fast", "model", "1=Fast"),
        ("lr=1 = Fast", "model", "Fast"),
    ],
)
def test_the_spellings_that_refusals_advise_work(folder, names, field, wanted):
    assert wanted in shown(folder, names, field)


@pytest.mark.parametrize("command", [scores.scores, transfer.transfer, published.published])
def test_no_number_changes(folder, command):
    names = {"bert": "B", "sick": "S", "sick:test": "T", "set:hard": "snli:test"}
    plain, named = (command(Query(named_view(folder, each))).frame for each in (None, names))
    assert len(plain) and plain.select_dtypes("number").equals(named.select_dtypes("number"))
    assert set(named["train"]) == {"S"}


def test_a_users_sentence_keeps_its_words(folder):
    table = scores.scores(Query(named_view(folder, {"bert": "B", "set:hard": "H"})))
    assert "H: bert wrote the hard rows." in table.notes
