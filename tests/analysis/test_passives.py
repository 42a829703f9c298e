import pytest

import seedwise
from seedwise.analysis.passives import has_passive
from seedwise.analysis.text_properties import words


@pytest.mark.parametrize(
    "text",
    [
        "The doctor was advised by the lawyer .",
        "An onion isn't being carefully cut.",
        "The bill has not yet been paid.",
        "They’re never seen there.",
        "A boy got splashed.",
        "She was surprised by the news.",
        "It's owned by the city.",
    ],
)
def test_a_passive_is_found(text):
    assert has_passive(words(text))


@pytest.mark.parametrize(
    "text",
    [
        "The doctor advised the lawyer.",
        "He has eaten, and she's finished it.",
        "A man is standing by the door.",
        "The car is red.",
        "The dog is tired.",
        "That is indeed unexpected.",
        "The man's painted face.",
        "It was",
        "",
    ],
)
def test_a_perfect_or_an_adjective_is_no_passive(text):
    assert not has_passive(words(text))


@pytest.mark.long
def test_in_hans_the_passives_are_exactly_the_premises_of_its_two_passive_subcases(
    local_sets, tmp_path
):
    seedwise.import_predictions(tmp_path, ["entailment"] * 30_000, model="m", on="hans")
    frame = seedwise.open(tmp_path).scores(by="passive,subcase")
    passives = frame.loc[frame["passive"] != "neither", ["passive", "subcase", "examples"]]
    assert passives.to_numpy().tolist() == [
        ["premise", f"{x}_passive", 1_000] for x in ("le", "ln")
    ]
