"""Zero-shot probabilities against the libraries' own, and a finished study in every command."""

import gc
import re
import shutil
from threading import Event

import numpy as np
import pytest
from scipy.special import softmax
from support import small_studies
from support.models import MINILM, tiny_checkpoint
from support.planning import planned_jobs
from support.zero_shot import (
    CLASSES,
    DESCRIPTIONS,
    TEMPLATES,
    study,
    texts,
    tiny_nli,
    with_pooling,
    without_workers,
    zero_shot,
)

import seedwise
from seedwise import SeedwiseError
from seedwise.backends.zero_shot import scorers
from seedwise.executors.in_process import work_through
from seedwise.spec.study import ComputeSpec
from seedwise.store.folder import Folder

pytestmark = pytest.mark.long
PHRASES = {"the_doctor": "the doctor", "not_a_student": "not a student"} | DESCRIPTIONS
ROWS = texts("test", 24)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    home = tmp_path_factory.mktemp("checkpoints")
    return {
        "three": tiny_nli(home / "three"),
        "two": tiny_nli(home / "two", "deberta-v2", ["not_entailment", "entailment"]),
        "near": with_pooling(tiny_checkpoint(home / "near"), max_length=20),
    }


@pytest.fixture(scope="module")
def finished(folders, tmp_path_factory):
    """One study of both methods, beside a model that has sizes, and one that adds seeds."""
    models = {name: zero_shot(folder) for name, folder in folders.items()}
    models["sized"] = {"architecture": "majority", "train_rows": [10, 20]}
    models["guess"] = {"architecture": "majority", "seeds": 4, "train": ["folded"]}
    data = {"folded": {"file": texts("challenge", 30), "folds": 2, "descriptions": DESCRIPTIONS}}
    models["wide"] = zero_shot(folders["near"], templates=[*TEMPLATES, "a {label}"], train="folded")
    spec = study(models, data, stress=["typos"], settle={"compare": ["wide", "guess"]})
    with without_workers():
        result = small_studies.run(spec, tmp_path_factory.mktemp("zero-shot") / "out")
    assert not result.problems
    return result


@pytest.fixture
def copy(finished, tmp_path):
    return seedwise.open(shutil.copytree(finished.path, tmp_path / "out"))


def by_pipeline(folder, rows, template, phrases):
    """The pipeline formats its template, so it gets the whole hypotheses as its labels."""
    from transformers import pipeline

    hypotheses = [phrase.join(template.split("{label}")) for phrase in phrases]
    outputs = pipeline("zero-shot-classification", str(folder), device="cpu")(
        list(rows), hypotheses, hypothesis_template="{}"
    )
    return np.array([[o["scores"][o["labels"].index(h)] for h in hypotheses] for o in outputs])


def by_library(folder, rows, template, phrases):
    from sentence_transformers import SentenceTransformer, util

    model = SentenceTransformer(str(folder), device="cpu")
    sentences = [phrase.join(template.split("{label}")) for phrase in phrases]
    similarities = util.cos_sim(model.encode(list(rows)), model.encode(sentences))
    return softmax(20 * similarities.numpy(), axis=1)


REFERENCES = {"three": by_pipeline, "two": by_pipeline, "near": by_library}


def columns(classes):
    return [f"p_{name}" for name in classes]


def sentences(frame):
    return " ".join(frame.attrs["notes"] + frame.attrs["warnings"])


def in_process(spec, path, engine="auto", stop=None, minutes=10.0):
    """Work through the study's jobs here, and yield after each step."""
    compute = ComputeSpec(device="cpu", engine=engine, checkpoint_minutes=minutes)
    return work_through(Folder(path), planned_jobs(spec, path), compute, stop or Event(), print)


def stored(path):
    runs = [Folder(path).run(run.name) for run in sorted((path / "runs").iterdir())]
    return [run.predictions(on, True) for run in runs for on in sorted(run.evaluated())]


def one_set(model, rows=ROWS):
    data = {"one": {"test": rows, "descriptions": DESCRIPTIONS}}
    return study({"m": model}, data, train=[], evaluate=["one"])


@pytest.mark.parametrize("name", REFERENCES)
def test_probabilities_equal_the_librarys_also_for_a_text_that_is_cut(name, folders, finished):
    frame = finished.predictions(model=name, on="notes:test")
    for number, template in enumerate(TEMPLATES):
        expected = REFERENCES[name](folders[name], ROWS["text"], template, PHRASES.values())
        ours = frame[frame["prompt"] == number][columns(PHRASES)]
        assert expected.std(0).min() > 0.01  # so that equality means something
        np.testing.assert_allclose(ours, expected, atol=1e-4)
    assert "length limit truncated" in " ".join(
        finished.scores(model=name, on="notes:test")["note"]
    )


def test_the_plain_path_gives_the_same_probabilities(folders, tmp_path):
    spec = one_set(zero_shot(folders["two"], templates=TEMPLATES[:1]))
    for engine in ("auto", "plain"):
        list(in_process(spec, tmp_path / engine, engine))
    (tuned,), (plain,) = stored(tmp_path / "auto"), stored(tmp_path / "plain")
    assert (tuned.facts.machine.path, plain.facts.machine.path) == ("packed-cpu", "plain")
    np.testing.assert_allclose(tuned.probabilities, plain.probabilities, atol=1e-4)


def test_a_stopped_or_killed_run_goes_on_from_its_last_chunk(folders, tmp_path, monkeypatch):
    monkeypatch.setattr(scorers, "CHUNK_PAIRS", 15)
    scored, score = [], scorers.NliScorer.score
    monkeypatch.setattr(
        scorers.NliScorer,
        "score",
        lambda self, chunk, *rest: scored.append(len(chunk)) or score(self, chunk, *rest),
    )
    spec, stop = one_set(zero_shot(folders["three"], templates=TEMPLATES[:1])), Event()
    for _ in in_process(spec, tmp_path / "stopped", stop=stop):
        if len(scored) == 2:
            stop.set()
    assert scored == [5, 5, 5] and not stored(tmp_path / "stopped")
    for _ in in_process(spec, tmp_path / "stopped", minutes=0.0):
        if len(scored) == 5:
            break  # as a kill does, this leaves no time to save
    gc.collect()  # frees the run's lock
    for path in ("stopped", "whole"):
        list(in_process(spec, tmp_path / path))
    assert scored[3:] == [*[5, 5], *[5, 4], *[5, 5, 5, 5, 4]]  # killed, resumed, whole
    (resumed,), (whole,) = stored(tmp_path / "stopped"), stored(tmp_path / "whole")
    assert resumed.probabilities.tobytes() == whole.probabilities.tobytes()
    assert resumed.facts.truncated == whole.facts.truncated > 0


def test_texts_are_embedded_once_for_all_templates_and_commands(folders, tmp_path, monkeypatch):
    from seedwise.models.sentence_encoder import SentenceEncoder

    embedded, embed = [], SentenceEncoder.embed
    monkeypatch.setattr(
        SentenceEncoder, "embed", lambda self, given: embedded.extend(given) or embed(self, given)
    )
    for templates in (TEMPLATES, ["a {label}"]):
        list(in_process(one_set(zero_shot(folders["near"], templates=templates)), tmp_path))
    assert len(stored(tmp_path)) == 3 and len(embedded) == len(ROWS) + 3 * len(CLASSES)


@pytest.mark.parametrize("name", ["three", "near"])
def test_predict_takes_new_rows_and_new_classes(name, folders, finished):
    def expected(phrases):
        runs = [REFERENCES[name](folders[name], rows, template, phrases) for template in TEMPLATES]
        return np.mean(runs, axis=0)

    rows = ROWS["text"].head(3).tolist()
    usual = finished.predict(rows, model=name)
    np.testing.assert_allclose(usual[columns(PHRASES)], expected(PHRASES.values()), atol=1e-4)
    assert ("cosine similarities" in sentences(usual)) == (name == "near")
    options = {"labels": ["an_artist", "b"], "descriptions": {"b": "a banker"}}
    new = finished.predict(rows, model=name, options=options)
    np.testing.assert_allclose(
        new[columns(options["labels"])], expected(["an artist", "a banker"]), atol=1e-4
    )


def test_a_threshold_is_chosen_on_validation_rows_and_only_for_their_classes(finished):
    chosen = finished.threshold(model="near", on="notes", coverage=0.5)
    assert set(chosen["chosen_on"]) == {"notes:validation"}
    assert "cosine similarities" in finished.calibration(model="near", on="notes")["note"][0]
    assert "cosine similarities" in " ".join(finished.scores(model="near", metric="brier")["note"])
    answered = finished.predict(ROWS, model="three", coverage=0.5)
    assert 0 < answered["answered"].sum() < len(ROWS)
    with pytest.raises(SeedwiseError, match=r"other classes.*--choose-on"):
        finished.predict(
            ["a"], model="three", coverage=0.5, options={"labels": ["artist", "judge"]}
        )


def test_evaluate_adds_new_classes_to_the_known_ones(copy, folders):
    rows = texts("challenge", 6, [*CLASSES[:2], "an_artist"])
    for bad, options, message in [
        (texts("test", 6, ["LABEL_0", "LABEL_1"]), None, "have no meaning"),
        (rows, {"descriptions": {"lawyer": "a judge"}}, "study file's `evaluate`"),
    ]:
        with without_workers(), pytest.raises(SeedwiseError, match=message):
            copy.evaluate(bad, model="three", options=options, progress=False)
    with without_workers():
        on = copy.evaluate(rows, model="three", progress=False)["on"][0]
    frame, phrases = copy.predictions(model="three", on=on), PHRASES | {"an_artist": "an artist"}
    expected = by_pipeline(folders["three"], rows["text"], TEMPLATES[0], phrases.values())
    np.testing.assert_allclose(frame[frame["prompt"] == 0][columns(phrases)], expected, atol=1e-4)


def test_templates_take_the_seeds_place_in_the_tables(finished):
    whole = finished.scores(model="three", on="notes:test")
    by_template = finished.scores(model="three", on="notes:test", by="prompt")
    assert list(by_template["prompt"]) == [0, 1] and "answer_mass" not in by_template
    assert whole["mean"][0] == pytest.approx(by_template["mean"].mean())
    assert "over templates and examples" in sentences(whole)
    assert set(finished.stress(model="three")["seeds"]) == {2}
    assert list(finished.compare("three", "sized", on="notes:test")["train_rows_b"]) == [10, 20]
    assert finished.scores(model="wide", on="folded:cv")["examples"][0] == 30


def test_settle_adds_seeds_to_the_other_side_only(finished):
    frame = finished.compare("wide", "guess", on="folded:cv")
    assert frame["seeds_a"][0] == 3 and frame["seeds_b"][0] in (3, 4)
    assert "of at most 4 seeds of guess" in sentences(frame)


def test_no_sentence_speaks_of_prompts_or_language_models(finished):
    page = finished.report(out=finished.path.parent / "report.html").read_text(encoding="utf-8")
    page = re.sub(r"<(script|style)\b.*?</\1>|<[^>]*>", " ", page, flags=re.DOTALL)
    for words in [
        "we used the NLI checkpoint",
        "we used the sentence encoder",
        "each template is one run",
        f"“{TEMPLATES[1]}”",
        "No seed changes wide",
    ]:
        assert words in page
    tables = [finished.scores(), finished.variance(), finished.compare("three", "two")]
    said = [page, (finished.path / "log.txt").read_text()]
    said += [" ".join([sentences(frame), *frame["note"].dropna()]) for frame in tables]
    wrong = r".{0,40}(?:(?<!--by )prompt|language model(?! General)|\brepl(?:y|ies)|\bshots).{0,40}"
    assert re.findall(wrong, " ".join(said), re.IGNORECASE) == []


def test_a_pack_hides_a_description_that_quotes_a_row_and_a_merge_restores_it(folders, tmp_path):
    quoted = ROWS["text"][3]
    spec = one_set(zero_shot(folders["three"], max_length=64))
    spec["data"]["one"]["descriptions"] = {"lawyer": quoted}
    whole, pack = small_studies.run(spec, tmp_path / "whole"), tmp_path / "pack"
    seedwise.folder_pack(whole.path, out=pack, text=False)
    assert not any(quoted in path.read_text() for path in pack.rglob("*.json"))
    assert seedwise.open(pack).scores()["mean"].equals(whole.scores()["mean"])
    with pytest.raises(SeedwiseError, match="template and descriptions"):
        seedwise.open(pack).predict(["a doctor"])
    seedwise.folder_merge(pack, whole.path)
    assert len(seedwise.open(pack).predict(["a doctor"])) == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", [MINILM, "cross-encoder/nli-deberta-v3-xsmall"])
def test_a_published_checkpoint_equals_the_pipeline(name, tmp_path):
    rows = ROWS.head(3).assign(text=["My card has not come. " * 120, "Where is my money?", "ok"])
    template = "This text is about {label}."
    list(in_process(one_set(zero_shot(name, templates=[template]), rows), tmp_path))
    (ours,) = stored(tmp_path)
    expected = by_pipeline(name, rows["text"], template, [PHRASES[c] for c in ours.facts.labels])
    print(f"{name}: the largest difference is {abs(ours.probabilities - expected).max():.1e}")
    assert ours.facts.truncated == 1
    np.testing.assert_allclose(ours.probabilities, expected, atol=1e-4)


@pytest.mark.slow
def test_the_default_templates_reach_58_percent_on_banking77(local_sets, tmp_path):
    model = {"architecture": "zero-shot", "pretrained": "sentence-transformers/all-MiniLM-L6-v2"}
    result = small_studies.run({"evaluate": ["banking77"], "models": {"near": model}}, tmp_path)
    print(result.scores(), result.scores(by="prompt"), result.calibration(choose_on="folds").T)
    assert result.scores()["mean"][0] >= 0.58
