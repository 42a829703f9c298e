import itertools

import numpy as np
import pytest
from scipy import stats
from support.studies import Maker, answers, only, pair_set

from seedwise import SeedwiseError
from seedwise.labels import TWO_WAY
from seedwise.store.catalog import Streams

GOLD = np.arange(200) % 3
TEST, VALIDATION = pair_set("x:test", GOLD), pair_set("x:validation", GOLD)


@pytest.fixture
def make(tmp_path):
    return Maker(tmp_path / "study")


def scoring(*right):
    """Runs that get exactly so many of the 200 rows right."""
    return np.where(np.arange(200) < np.array(right)[:, None], GOLD, (GOLD + 1) % 3)


def test_examples_are_ranked_by_disagreement_and_the_always_wrong_by_unanimity(make):
    runs = np.array([[0, 0, 0], [0, 1, 0], [1, 2, 1], [0, 1, 2], [2, 2, 2]]).T
    study = make.runs("a", {pair_set("x:test", [0] * 5): runs}).study
    found = study.examples()
    assert found.row.tolist() == [3, 2, 1, 4, 0]
    assert found.disagreement.tolist() == pytest.approx([1, 2 / 3, 2 / 3, 0, 0])
    assert found.votes_neutral.tolist() == [1, 2, 1, 0, 0]
    assert study.examples(always_wrong=True).row.tolist() == [4, 2]
    assert study.examples(top=1).row.tolist() == [3]


def test_pairs_of_seeds_average_to_the_summary(make):
    study = make.runs("a", {TEST: answers(GOLD, 0.7, 4)}).study
    fields = ["raw_agreement", "error_overlap", "error_consistency"]
    pairs = study.agreement(per_pair=True)
    assert len(pairs) == 6
    assert pairs[fields].mean().tolist() == pytest.approx(only(study.agreement())[fields].tolist())


def test_the_ensemble_averages_probabilities_before_it_merges(make):
    chances = np.array([[[0.9, 0.1, 0.0]], [[0.2, 0.5, 0.3]], [[0.2, 0.3, 0.5]]])
    pairs = pair_set("x:test", [0], TWO_WAY)
    found = only(make.runs("a", {pairs: chances.argmax(2)}, probabilities=chances).study.ensemble())
    assert (found.vote, found.mean_probability) == (0, 1)
    assert make.study.predictions().p_neutral.tolist() == pytest.approx([0.1, 0.5, 0.3])


def test_the_seed_chosen_on_validation_is_not_the_best_on_test(make):
    make.set(VALIDATION, listed=False)
    scored = {TEST: scoring(100, 140, 180), VALIDATION: scoring(150, 160, 120)}
    found = make.runs("a", scored, validation=VALIDATION.fingerprint).study.best_of()
    assert found.expected_best.tolist() == pytest.approx([0.7, 2.5 / 3, 0.9])
    assert found.expected_chosen.tolist() == pytest.approx([0.7, 1.9 / 3, 0.7])


def test_correlations_are_over_the_runs_that_have_both_sets(make):
    other = pair_set("y:test", GOLD, half=np.arange(200) % 2)
    own, away = (100, 120, 150, 160, 190), (90, 130, 120, 170)
    make.runs("a", {TEST: scoring(*own)}, train="x", held_out=TEST.fingerprint)
    study = make.runs("a", {other: scoring(*away)}, train="x").study
    found = only(study.correlations(against="held-out"))
    assert (found.on_a, found.on_b, found.seeds) == ("x:test", "y:test", 4)
    assert (found.r, found.p_value) == pytest.approx(tuple(stats.pearsonr(own[:4], away)))
    halves = only(study.correlations(by="half"))
    assert (halves.slice_a, halves.slice_b, halves.r) == ("0", "1", pytest.approx(1))


WORDS = {"cat": [1, 0], "dog": [0, 1], "kitten": [3, 1], "the": [-50, 70]}


def _glove(folder):
    file = folder / "vectors.txt"
    file.write_text("".join(f"{word} {x} {y}\n" for word, (x, y) in WORDS.items()))
    return file


def _spacy(folder):
    pipeline = pytest.importorskip("spacy").blank("en")
    for word, vector in WORDS.items():
        pipeline.vocab.set_vector(word, np.array(vector, dtype=np.float32))
    pipeline.to_disk(folder / "pipeline")
    return folder / "pipeline"


@pytest.mark.parametrize("vectors", [_glove, _spacy])
def test_difficulty_regresses_on_length_and_on_similarity_without_stop_words(make, vectors):
    hypotheses = ["cat", "the dog .", "the kitten", "cat dog the the", "the zebra"]
    pairs = pair_set("x:test", [0] * 5, premise=["the cat"] * 5, hypothesis=hypotheses)
    right = np.array([3, 0, 2, 2, 1])
    study = make.runs("a", {pairs: (np.arange(3)[:, None] >= right) * 1}).study
    lengths, cosines = [3, 5, 4, 6, 4], [1, 0, 3 / 10**0.5, 0.5**0.5]
    expected = [
        stats.linregress(values[start:], right[start : len(values)]).rvalue ** 2
        for values in (lengths, cosines)
        for start in (0, 1)
    ]
    found = study.difficulty(vectors=vectors(make.path))
    assert found.r_squared.tolist() == pytest.approx(expected)
    assert found.examples.tolist() == [5, 4, 4, 3]


def test_unknown_vectors_are_an_error_with_a_cure(make):
    with pytest.raises(SeedwiseError, match="GloVe file"):
        make.runs("a", {TEST: [GOLD]}).study.difficulty(vectors="no_such_pipeline")


def crossed(make, shape, right, fates=()):
    cells = list(itertools.product(*map(range, shape)))
    streams = [Streams(head=h, order=o, dropout=d) for h, o, d in cells]
    runs = scoring(*(right(*cell) for cell in cells[: len(cells) - len(fates)]))
    options = {"role": "varied", "streams": streams, "seeds": [None] * len(cells), "fates": fates}
    return make.runs("a", {TEST: runs}, **options).study


@pytest.mark.parametrize(("fates", "runs"), [((), 12), (["diverged"], 9)])
def test_variance_goes_to_the_stream_that_causes_it(make, fates, runs):
    found = crossed(make, (1, 3, 4), lambda h, o, d: 100 + 20 * o, fates).variance()
    assert found.source.tolist() == ["order", "dropout", "interactions"]
    assert found.share.tolist() == pytest.approx([1, 0, 0])
    assert (found.sd[0], found.runs[0]) == (pytest.approx(0.1), runs)


def test_one_stream_alone_is_measured_against_the_ordinary_seeds(make):
    study = crossed(make, (3, 1, 1), lambda h, o, d: 100 + 10 * h)
    assert "No share" in only(study.variance()).note
    found = only(make.runs("a", {TEST: scoring(100, 120, 140)}).study.variance())
    assert (found.source, found.share) == ("head", pytest.approx(0.25))
    assert (found.ci_low, found.ci_high) == pytest.approx(0.25 / stats.f.ppf([0.975, 0.025], 2, 2))


def test_a_search_for_a_first_stage_has_a_winner_once_that_stage_is_planned(make, caplog):
    make.set(VALIDATION, listed=False)
    first = {"train": "x", "validation": VALIDATION.fingerprint, "trial": 0}
    make.runs("a", {VALIDATION: scoring(100)}, role="trial", **first)
    make.runs("a", {VALIDATION: scoring(120)}, role="stage", seeds=[9], **first)
    study = make.runs("a", {TEST: scoring(150)}, seeds=[9], train="y").study
    assert len(study.scores()) == 1 and "no winner" not in caplog.text
    assert study.trials()["winner"].all()


def test_trials_show_their_settings_the_winner_and_the_expected_best(make, caplog):
    make.set(VALIDATION, listed=False)
    shared = {"train": "x", "validation": VALIDATION.fingerprint}
    for trial, (right, fates) in enumerate(
        [((100, 120), ()), ((150, 170), ()), ((200,), ["diverged"])]
    ):
        settings = {"searched": {"learning_rate": 10.0 ** (trial - 5)}, "trial": trial}
        make.runs(
            "a", {VALIDATION: scoring(*right)}, role="trial", fates=fates, **settings, **shared
        )
    assert make.study.scores().empty
    assert "no winner yet" in caplog.text
    study = make.runs("a", {TEST: scoring(150)}, seeds=[9], trial=1, **shared).study
    found = study.trials()
    assert found.learning_rate.tolist() == pytest.approx([1e-5, 1e-4, 1e-3])
    assert found["mean"].tolist() == pytest.approx([0.55, 0.8, 1])
    assert (found.winner.tolist(), found.diverged.tolist()) == ([False, True, False], [0, 0, 1])
    assert study.trials(expected_best=True).expected_best.tolist() == pytest.approx([0.675, 0.8])


@pytest.mark.parametrize("origin", ["checkpoint", "imported"])
def test_best_of_chooses_runs_from_elsewhere_on_their_validation_split(make, origin):
    wrong, validation = (GOLD + 1) % 3, pair_set(f"{TEST.name}:validation", GOLD)
    make.runs("a", {TEST: [GOLD, wrong], validation: [wrong, GOLD]}, origin=origin)
    make.runs("a", {pair_set("far:validation", GOLD): [GOLD, wrong]}, origin=origin)
    found = make.study.best_of(on=TEST.on)
    assert list(found["expected_chosen"]) == [0.5, 0] and validation.on in found["note"][0]
