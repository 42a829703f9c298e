import pandas as pd
import pytest
from support.advice import advised, following, labels_of
from support.data import INPUTS, NE, SIX, C, E, N, read, refusal, triples
from support.texts import SETS

from seedwise.data.checks import balance
from seedwise.data.library import Library, load_source
from seedwise.labels import THREE_WAY, TWO_WAY
from seedwise.spec.data import DataSpec


def frame(labels):
    texts = [f"text {i}" for i in range(len(labels))]
    return pd.DataFrame({"premise": texts, "hypothesis": "h", "label": labels})


def labelled(values, **options):
    pairs = load_source(frame(values), options)
    return [v if isinstance(v, str) else None for v in pairs.rows["label"]], pairs.labels


def test_numbers_are_refused_until_their_meaning_is_given():
    message = refusal(read, INPUTS / "numbers.csv")
    assert "0, 1 and 2" in message and "--set-labels entailment,neutral,contradiction" in message
    assert triples(following("--set-labels", INPUTS / "numbers.csv")) == SIX


def test_a_typo_is_refused_by_line():
    says = ['line 8: unknown label "entailmnet"']
    assert labels_of(following("--label-map", INPUTS / "typo.csv", says=says))[6] == E


@pytest.mark.parametrize(
    ("values", "options", "names", "classes"),
    [
        ([" ENTAILMENT", "Neutral.", "-", "", None], {}, [E, N, None, None, None], THREE_WAY),
        (["not_entailment", "Non-Entailment", E], {}, [NE, NE, E], TWO_WAY),
        ([NE, C], {}, [NE, C], (*THREE_WAY, NE)),
        (["e", "n", "c"], {}, [E, N, C], THREE_WAY),
        (["entails", N], {}, [E, NE], TWO_WAY),
        ([E, N], {"label_map": {N: NE}}, [E, NE], TWO_WAY),
        ([2.0, 0.0, -1.0, float("nan")], {"labels": [C, E, N]}, [N, C, None, None], THREE_WAY),
        ([1, 0], {"labels": ["not_entailment", E]}, [E, NE], TWO_WAY),
        ([1, 0, -1], {"label_map": {"1": E, "0": N, "-1": C}}, [E, N, C], THREE_WAY),
        ([3, 1], {"labels": ["1", "2", "3"]}, ["3", "1"], ("1", "2", "3")),
        ([True, False], {}, ["true", "false"], ("false", "true")),
        (["Agree", "agree", N, "none"], {}, ["agree", "agree", N, "none"], ("agree", N, "none")),
        (["b", "A"], {"labels": ["B", "A", "C"]}, ["B", "A"], ("B", "A", "C")),
        (["positive", "negative"], {}, ["positive", "negative"], ("negative", "positive")),
        (
            ["positive", N, "negative"],
            {"labels": ["negative", N, "positive"]},
            ["positive", N, "negative"],
            ("negative", N, "positive"),
        ),
        (
            ["SUPPORTS", "Refutes", "not enough  info", "disputed"],
            {"label_map": {"supports": E, "refutes": C, "Not enough info": N, "disputed": "-"}},
            [E, C, N, None],
            THREE_WAY,
        ),
        (
            [0, 1],
            {"labels": ["supports", "refutes"], "label_map": {"supports": E, "refutes": C}},
            [E, C],
            THREE_WAY,
        ),
    ],
)
def test_labels_become_names(values, options, names, classes):
    assert labelled(values, **options) == (names, classes)


@pytest.mark.parametrize(
    ("values", "classes"),
    [
        ([E, C, "unrelated"] * 5, (C, E, "unrelated")),
        (["relevant"] * 9 + ["irrelevant"], ("irrelevant", "relevant")),
        (["level 1"] * 9 + ["level 2"], ("level 1", "level 2")),
    ],
)
def test_a_class_that_resembles_another_is_not_taken_for_a_typo(values, classes):
    assert labelled(values) == (values, classes)


SUPPORTS = ["supports"] * 5 + ["refutes"] * 5
LETTERS = [*"enc"] * 4


@pytest.mark.parametrize(
    ("values", "options", "cause", "mapped"),
    [
        ([*SUPPORTS, "suports"], {}, 'row 11: unknown label "suports"', [*SUPPORTS, "supports"]),
        (
            ["positive", N, "negative", "postive"],
            {},
            'row 4: unknown label "postive"',
            [E, N, C, E],
        ),
        ([E, N, C, 2], {}, 'row 4: unknown label "2"', [E, N, C, None]),
        ([*LETTERS, "xx", "y, z"], {}, 'unknown label "xx"', [E, N, C] * 4 + [None] * 2),
        ([1, 2, 3], {"labels": [E, N, C]}, 'row 3: unknown label "3"', [E, N, C]),
        ([1, 2, 3], {}, "--label-map 1=entailment", [E, N, C]),
        ([1, 0, -1], {"labels": [C, N, E]}, "-1 in column", [E, N, C]),
        (["supports", "x"], {"label_map": {"supports": E}}, 'unknown label "x"', [E, None]),
        (["a", "b", "c"], {"labels": ["A", "B"]}, 'unknown label "c"', ["A", "B", None]),
        (["yes", "N/A"] * 3, {}, '"N/A" may be a class', ["yes", "N/A"] * 3),
        (["+", "-"] * 3, {}, '"-" may be a class', ["+", "minus"] * 3),
        (["a", "b"], {"label_map": {"a": E, "b": "none"}}, '"b" may be a class', [E, NE]),
    ],
)
def test_a_doubtful_label_is_refused_and_the_advised_map_settles_it(values, options, cause, mapped):
    assert labels_of(following("--label-map", frame(values), options, says=[cause])) == mapped


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ([*SUPPORTS, "suports"], {}),
        (["positive", N, "negative", "postive"], {}),
        ([E, N, C, "2"], {}),
        ([*LETTERS, "xx", "y, z"], {}),
        (["A", "B", "c"], {"labels": ["A", "B"]}),
    ],
)
def test_the_advised_list_makes_an_unknown_label_a_class(values, options):
    assert labels_of(following("--set-labels", frame(values), options)) == values


def test_the_advice_never_drops_a_common_label_or_maps_one_to_its_opposite():
    message = refusal(labelled, SUPPORTS, label_map={"supports": E})
    assert "--label-map" in message and "refutes=" not in message
    assert labelled(SUPPORTS, label_map={"supports": E, "refutes": C})[0][-1] == C
    values, options = ["relevant", "b", "irrelevant"], {"labels": ["relevant", "b"]}
    assert labels_of(following("--label-map", frame(values), options))[-1] is None


def test_a_built_in_set_is_not_advised_to_list_other_classes():
    library = Library({"snli": DataSpec(test=frame([E, N, "other"]))})
    assert "--set-labels" not in refusal(library.load, "snli")


def test_a_column_without_classes_is_refused():
    assert "no row has a label" in refusal(labelled, ["-", ""])
    rows = frame([f"text {i}" for i in range(1001)]).assign(kind=N)
    message = refusal(load_source, rows)
    assert "too many for classes" in message and "--label-column" in message
    assert load_source(rows, {"label": "kind"}).labelled == 1001


@pytest.mark.parametrize("mark", "\u200b\u200c\u200d\u200e\u2060\ufeff\xad\xa0\u202c")
def test_an_invisible_character_makes_no_second_class(mark):
    values = ["spam", f"spam{mark}", f"{mark}spam", f"entailment{mark}"]
    assert labelled([*values[:3], "ham"]) == (["spam"] * 3 + ["ham"], ("ham", "spam"))
    assert labelled([values[3], C])[0] == [E, C]


def test_invisible_characters_go_from_a_file_and_stay_where_they_spell_a_word():
    assert balance(load_source(SETS / "G-invisible.csv")) == {"ham": 6, "spam": 6}
    persian = ["نمی\u200cگفت", "بله"]
    assert labelled(persian)[0] == persian


def test_a_word_that_was_read_as_no_label_comes_with_the_flag_that_makes_it_a_class(caplog):
    caplog.set_level("INFO")
    assert balance(load_source(SETS / "F-regions.csv")) == {"apac": 3, "eu": 3}
    pairs = load_source(SETS / "F-regions.csv", advised(caplog.text, "--set-labels"))
    assert balance(pairs) == {"APAC": 3, "EU": 3, "NA": 6}


def test_dialogue_nlis_words_are_mapped_with_a_warning_and_only_beside_nli_columns(caplog):
    values = ["positive", N, "negative"]
    assert labelled(values) == ([E, N, C], THREE_WAY)
    assert "as in Dialogue NLI" in caplog.text
    reviews = frame(values).rename(columns={"premise": "review", "hypothesis": "aspect"})
    pairs = load_source(reviews, {"premise": "review", "hypothesis": "aspect"})
    assert pairs.labels == ("negative", N, "positive")


def test_all_splits_of_a_set_have_the_same_classes():
    spec = DataSpec(train=frame(["b", "a"]), validation=frame(["A"]), test=frame(["c", "a"]))
    data = Library({"mine": spec}).training("mine")
    assert data.train.labels == data.validation.labels == data.held_out.labels == ("a", "b", "c")
