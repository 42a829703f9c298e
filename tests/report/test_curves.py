"""Learning curves are smooth, and say how training ended."""

import numpy as np
import pytest
from support.health import TRANSFORMER, add_model
from support.report import GOLD, own_set
from support.sections import next_step, section_of, text_of, watch_lines
from support.studies import Maker, answers

import seedwise
from seedwise.analysis import learning_curves
from seedwise.report.sections import curves

STEPS = np.array([*range(10, 1001, 10), 1001])  # the last stretch is one step
FALLING, SETTLED = np.linspace(1.1, 0.3, 101), 0.3 + 0.8 * np.exp(-STEPS / 80)
EXPLODED = np.minimum(1.1 * np.exp((STEPS - 10) / 20), 230_000)
IMPROVING = SETTLED, [0.9, 0.8, 0.7, 0.6]


def with_curves(path, *runs, settings=None, record=None, **entry):
    """Each run is its training losses, and its validation losses if it has any."""
    own, settings = own_set(), TRANSFORMER | (settings or {})
    scored = {own: answers(GOLD, 0.8, len(runs))}
    entry |= {"train": "own", "validation": own.fingerprint, "held_out": own.fingerprint}
    maker = Maker(path).runs("a", scored, settings=settings, **entry)
    for listed, (training, validation) in zip(maker.folder.catalog().runs, runs, strict=True):
        points = [("train", step, loss) for step, loss in zip(STEPS, training, strict=False)]
        points += [("own:test", 250 * n, loss) for n, loss in enumerate(validation, 1)]
        run = maker.folder.run(listed.id)
        run.commit(run.record().model_copy(update=record))
        run.write_curve(
            [
                {"step": int(step), "epoch": step / 250, "on": on, "measure": "loss", "value": loss}
                for on, step, loss in points
            ]
        )
    return section_of(curves, path)


@pytest.fixture
def training_lines(monkeypatch):
    """Gives the drawn lines of the training loss: each run's, and then the mean."""
    panels = watch_lines(monkeypatch)
    return lambda: [np.array(line.y) for line in panels["Training on own", "Loss"]]


def test_a_mean_between_edges_is_that_of_the_steps_themselves():
    losses = np.random.default_rng(0).random(1001)
    logged = [each.mean() for each in np.split(losses, STEPS[:-1])]
    found = learning_curves.mean_between(STEPS, np.array(logged), np.array([0, 300, 990, 1001]))
    assert found == pytest.approx([each.mean() for each in np.split(losses, [300, 990])])


def test_one_odd_last_step_makes_no_spike_and_noise_is_smoothed(tmp_path, training_lines):
    noise = np.random.default_rng(0).normal(0, 0.1, (2, 100))
    runs = [([*(level + own), 3.0], []) for level, own in zip((0.5, 0.7), noise, strict=True)]
    with_curves(tmp_path, *runs)
    one, other, mean = training_lines()
    assert one[-1] < 0.7 and one.std() < 0.07
    assert mean == pytest.approx((one + other) / 2, abs=1e-4)


def test_the_mean_stops_with_the_first_run_that_does(tmp_path, training_lines):
    with_curves(tmp_path, ([0.2] * 101, []), ([0.8] * 50, []))
    long, short, mean = training_lines()
    assert len(mean) <= len(short) < len(long) and mean == pytest.approx([0.5] * len(mean))


@pytest.mark.parametrize(
    ("training", "validation", "text"),
    [
        (FALLING, [], "training loss was still falling at the end in 2 of 2 runs of a"),
        (SETTLED, [], "training loss had levelled off in all 2 runs of a"),
        (np.full(101, 1.1), [], "hardly fell in 2 of 2 runs of a"),
        (FALLING, [0.7, 0.5, 0.5, 0.5], "validation loss had levelled off"),
        (FALLING, [0.7, 0.5, 0.6, 0.7], "rising again in 2 of 2 runs of a"),
        (*IMPROVING, "validation loss was still falling"),
        (1.1 * np.exp(-STEPS / 100), [], "levelled off"),  # by a share, it falls for ever
        (SETTLED + 0.5 * (STEPS > 800), [], "training loss was rising at the end"),
    ],
)
def test_the_report_and_the_command_say_how_training_ended(tmp_path, training, validation, text):
    section = with_curves(tmp_path, *[(training, validation)] * 2)
    assert text in text_of(section) and len(section.findings[0].sentences) == 1
    assert text in " ".join(seedwise.open(tmp_path).curves().attrs["notes"])
    assert bool(next_step(section)) == ("still falling" in text)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({}, "Train longer: try epochs = 6 (it was 3)"),
        ({"settings": {"steps": 1001}}, "steps = 2002"),
        (
            {"settings": {"patience": 2}, "record": {"steps": 1001, "examples": 64_000}},
            "patience = 4",
        ),
        ({"searched": {"epochs": 3}}, "search's `space`"),
    ],
)
def test_longer_training_is_advised_by_the_key_that_ended_it(tmp_path, options, advice):
    assert advice in next_step(with_curves(tmp_path, IMPROVING, **options))


def test_longer_training_is_not_advised_on_weak_evidence(tmp_path):
    level, overfitting = (SETTLED, [0.5] * 4), (FALLING, [0.5, 0.5, 0.6, 1.5])
    assert not next_step(with_curves(tmp_path / "half", IMPROVING, level))
    assert not next_step(with_curves(tmp_path / "mixed", IMPROVING, IMPROVING, overfitting))
    assert not next_step(with_curves(tmp_path / "kept", IMPROVING, record={"kept_step": 250}))
    assert "Train longer" not in next_step(with_curves(tmp_path / "unvalidated", (FALLING, [])))


def test_a_loss_that_blew_up_has_diverged_and_leaves_the_axis_to_the_others(
    tmp_path, training_lines
):
    section = with_curves(tmp_path, (EXPLODED, []), (SETTLED, []), (SETTLED, []))
    assert "diverged: the loss exploded in 1 of 3 runs of a" in text_of(section)
    assert "levelled" not in text_of(section)
    assert max(line.max() for line in training_lines()) < 1.1
    (warning,) = seedwise.open(tmp_path).curves().attrs["warnings"]
    assert "exploding" in warning and [warning] == [each.text for each in section.warnings]


def test_a_spike_that_came_down_again_leaves_the_axis_too(tmp_path, training_lines):
    section = with_curves(tmp_path, (SETTLED + 9e4 * (STEPS == 200), []), (SETTLED, []))
    assert max(line.max() for line in training_lines()) < 1.1
    assert "loss of 1 of 2 runs of a is left out" in section.blocks[1].caption


def test_the_finding_stays_when_no_loss_can_be_drawn(tmp_path):
    assert "exploded in 1 of 1 run" in text_of(with_curves(tmp_path, ([1.1, 9e4, 9e4], [])))


@pytest.mark.parametrize("losses", [(1.1, 0.9, 0.6), (1.1, 0.9, 0.9), (1.1, 1.1)])
def test_a_collapsed_model_is_neither_improving_nor_level(tmp_path, losses):
    add_model(Maker(tmp_path), "stuck", None, losses=losses)
    section = section_of(curves, tmp_path)
    assert "failed to learn" in text_of(section) and len(section.findings[0].sentences) == 1
    assert section.blocks[-1].shown().frame["Runs"].tolist() == ["3 did not learn"]
    assert "Train longer" not in next_step(section) and "Try " in next_step(section)
