"""The sections on training, data and confidence say what their commands say, of the right model."""

import json
import re

import numpy as np
import pytest
from support.health import TRANSFORMER
from support.report import GOLD, own_set
from support.report_studies import FAILED, TRIVIAL
from support.sections import follow, named, next_step, percent, section_of, text_of
from support.studies import Maker, answers, only, pair_set

from seedwise.report.sections import datamap, difficulty, search, variance
from seedwise.store.catalog import Streams

pytestmark = pytest.mark.long
COMMANDS = {
    "curves": lambda study: study.curves(),
    "datamap": lambda study: study.datamap(),
    "stress": lambda study: study.stress(),
    "confidence": lambda study: study.calibration(),
    "difficulty": lambda study: study.difficulty(),
}


def flags(section):
    """The model that the command of the next step names."""
    return {"model": re.search(r"--model (\S+?)[ `]", next_step(section))[1]}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_section_has_its_commands_warnings_and_no_finding_on_a_failed_model(
    name, awkward, awkward_report
):
    section = named(awkward_report, name)
    # The report writes "linear (60 rows)@pairs" where a command writes "linear@pairs@60".
    shown = [re.sub(r" \((\d+) rows\)(@\w+)", r"\2@\1", w.text) for w in section.warnings]
    warnings = COMMANDS[name](awkward).attrs["warnings"]
    assert "exploding" in " ".join(warnings) and set(warnings) <= set(shown)
    for sentence in (*section.findings[0].sentences, next_step(section)):
        if re.search(rf"\b({'|'.join(FAILED + TRIVIAL)})@", sentence):
            assert "failed to learn" in sentence


def test_the_map_is_the_best_models_and_a_failed_one_has_no_suspects(awkward, awkward_report):
    section, rows = named(awkward_report, "datamap"), awkward.datamap()
    suspects = json.loads(follow(section, awkward.path, "--format", "json"))
    assert {row["model"] for row in suspects} == {"good"}
    assert f"{len(suspects)} of 600 training rows" in text_of(section)
    assert {row["model"] for row in section.blocks[-1].records} == {"good"}
    failed = rows[rows["model"].isin(FAILED)]
    assert len(failed) and failed[["region", "suggested"]].isna().all(axis=None)
    stuck = awkward.datamap(model="stuck", region="suspect")
    assert stuck.empty and "suspect" not in " ".join(stuck.attrs["notes"]).lower()


def test_a_collapsed_run_is_left_out_of_a_sound_models_map(tmp_path):
    own, given = own_set(), np.vstack([answers(GOLD, 0.9, 2), np.zeros((1, len(GOLD)), int)])
    maker = Maker(tmp_path).runs("a", {own: given}, train="own", held_out=own.fingerprint)
    frame = maker.dynamics("a", pair_set("own:train", GOLD[:30])).study.datamap()
    assert set(frame["seeds"]) == {2} and frame["region"].notna().all()
    (caution,) = (text for text in frame.attrs["notes"] if "leaves out 1 run" in text)
    assert caution in section_of(datamap, tmp_path).blocks


def test_stress_states_the_most_flips_and_the_drop_and_leads_to_the_rows(awkward, awkward_report):
    section = named(awkward_report, "stress")
    frame = awkward.stress(**flags(section))
    flips, drop = (frame.loc[frame[name].idxmax()] for name in ("flipped", "drop"))
    assert f"{flips['stress']} test changes {percent(flips['flipped'])}" in text_of(section)
    assert f"from {percent(drop['base'])} to {percent(drop['mean'])}" in text_of(section)
    (link,) = filter(None, section.findings[0].examples.values())
    assert link.endswith("=flipped") and flips["stress"] in link
    assert json.loads(follow(section, awkward.path, "--format", "json"))


@pytest.mark.parametrize(
    ("name", "model", "on"),
    [("awkward", "linear@pairs", "pairs:test"), ("banking", "linear", "intents:test")],
)
def test_sizes_confidence_and_length_have_the_commands_numbers(name, model, on, request):
    study, report = (request.getfixturevalue(name + end) for end in ("", "_report"))
    *_, smaller, larger = sorted(set(study.scores(model=model)["train_rows"]))
    step = only(study.compare(f"{model}@{larger}", f"{model}@{smaller}").query("on == @on"))
    (sentence,) = (s for s in named(report, "sizes").findings[0].sentences if f" {model} " in s)
    assert f"to {100 * step['ci_high']:+.1f})" in sentence
    assert ("probably help" in sentence) == (step["verdict"] == "better")
    best = {"model": f"{model}@{larger}", "on": on}
    row, text = only(study.calibration(**best)), text_of(named(report, "confidence"))
    assert row["verdict"] in text and f"error is {percent(row['ece'])}" in text
    assert ("helps" in text) == (row["temperature_verdict"] == "better")
    row = only(study.difficulty(**best).query("subset == 'all'"))
    assert percent(row["r_squared"]) in text_of(named(report, "difficulty"))


@pytest.mark.parametrize(
    ("scores", "advice"),
    [
        ((0.5, 0.6, 0.8), "add a higher value"),
        ((0.8, 0.6, 0.5), "add a lower value"),
        ((0.5, 0.8, 0.6), ""),
    ],
)
def test_a_search_names_the_best_models_winner_and_advises_only_at_an_edge(
    tmp_path, scores, advice
):
    own, maker, rates = own_set(), Maker(tmp_path), (0.001, 0.01, 0.1)
    facts, winner = {"train": "own", "validation": own.fingerprint}, int(np.argmax(scores))
    for model, factor in [("weak", 0.8), ("strong", 1)]:
        for trial, (rate, score) in enumerate(zip(rates, scores, strict=True)):
            scored = {own: answers(GOLD, factor * score, 1)}
            values = facts | {"trial": trial, "searched": {"learning_rate": rate}}
            maker.runs(model, scored, role="trial", seeds=[99], **values)
            if trial == winner:
                maker.runs(model, scored, **values)
    section, row = (
        section_of(search, tmp_path),
        only(maker.study.trials(model="strong").query("winner")),
    )
    assert f"For strong, the winner of 3 trials has learning_rate = {rates[winner]}" in text_of(
        section
    )
    assert percent(row["mean"]) in text_of(section) and "weak" not in text_of(section)
    assert advice in next_step(section) and bool(advice) == bool(next_step(section))


@pytest.mark.parametrize(("levels", "is_clear"), [(6, True), (2, False)])
def test_variance_names_the_largest_source_and_says_if_that_is_unclear(tmp_path, levels, is_clear):
    own, maker = own_set(), Maker(tmp_path)
    streams = [Streams(head=h, order=o, dropout=0) for h in range(levels) for o in range(levels)]
    accuracies = np.array([[0.5 + 0.4 * stream.order / levels] for stream in streams])
    crossed = {own: answers(GOLD, accuracies, len(streams))}
    maker.runs("a", {own: answers(GOLD, 0.7, 2)})
    maker.runs("a", crossed, role="varied", seeds=[None] * len(streams), streams=streams)
    section, row = (
        section_of(variance, tmp_path),
        only(maker.study.variance().query("source == 'order'")),
    )
    assert f"the data order: {percent(row['share'])}" in text_of(section)
    assert ("overlap" in text_of(section)) == ("[vary]" in next_step(section)) != is_clear


@pytest.mark.parametrize("truncated", [0, 200])
def test_a_higher_limit_is_advised_only_if_hard_long_examples_were_cut(tmp_path, truncated):
    words, maker = np.arange(len(GOLD)) // 20 + 1, Maker(tmp_path)
    own = pair_set("own:test", GOLD, premise=[f"{n} " + "word " * k for n, k in enumerate(words)])
    maker.runs(
        "a", {own: answers(GOLD, 1 - words / 50, 3)}, settings=TRANSFORMER | {"max_length": 20}
    )
    for run in (maker.folder.run(listed.id) for listed in maker.folder.catalog().runs):
        stored = run.predictions(own.fingerprint)
        stored.facts.truncated = truncated
        run.write_predictions(own.fingerprint, stored)
    section = section_of(difficulty, tmp_path)
    assert text_of(section).endswith("longer examples are harder.")
    assert ("`max_length`" in next_step(section)) == bool(truncated)
