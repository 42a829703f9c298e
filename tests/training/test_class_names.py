"""Prompts whose answers are the class names, against constrained decoding written out in full."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from scipy.special import logsumexp, softmax
from support.language_models import (
    loaded,
    prompting_of,
    tiny_language_model,
    tuned_scores,
)
from support.models import FLAN
from support.planning import resolver_for

from seedwise.errors import ModelError, SeedwiseError
from seedwise.models.hub import checkpoints
from seedwise.models.prompted import language_model
from seedwise.models.prompted.answer_tree import AnswerTree
from seedwise.models.prompted.language_model import LanguageModel
from seedwise.models.prompted.questions import PromptTokenizer
from seedwise.planning.make_jobs import check_conditions
from seedwise.planning.plan import condition_for

NAMES = ["1", "10", "card", "card fee", "credit limit", "credit limit change", "credit score"]
TEXT, DESCRIPTIONS = "{classes}\nText: {text}\nClass:", {"card": "credit card"}
PAIRS = [("A man walks his dog.", ""), ("No.", "")]


def naming(names=NAMES, descriptions=DESCRIPTIONS, text=TEXT, examples=()):
    return prompting_of(text, {name: name for name in names}, examples, descriptions=descriptions)


def constrained_decoding(folder, text):
    """Each class's probability, with one whole pass for each token of each spelling."""
    tokenizer, model = transformers.AutoTokenizer.from_pretrained(folder), loaded(folder)
    classes = {
        tuple(tokenizer.encode(f" {spelling}", add_special_tokens=False)): code
        for code, name in enumerate(NAMES)
        for wording in (name, DESCRIPTIONS.get(name, name))
        for spelling in (wording, wording.capitalize(), wording.upper())
    }
    stem, totals = tokenizer.encode(text), np.zeros(len(NAMES))

    @torch.no_grad()
    def walk(written, reached):
        longer = [ids for ids in classes if ids[: len(written)] == written and ids != written]
        allowed, shares = sorted({ids[len(written)] for ids in longer}), np.zeros(0)
        if allowed:
            if model.config.is_encoder_decoder:
                output = model(torch.tensor([stem]), labels=torch.tensor([[*written, 5]]))
            else:
                output = model(torch.tensor([[*stem[:-1], *written]]), use_cache=False)
            shares = output.logits[0, -1].double().softmax(0)[allowed].numpy()
        if written in classes:
            totals[classes[written]] += reached * (1 - shares.sum())
        else:
            shares = shares / shares.sum()
        for token, share in zip(allowed, shares, strict=True):
            walk((*written, token), reached * share)

    walk((), 1.0)
    return totals


def passes(monkeypatch):
    """The shape of the decoder's input in each pass, once the model has been tried."""
    shapes, called, tried = [], LanguageModel._call_model, LanguageModel.try_tuned_path

    def counted(self, inputs, *more):
        shapes.append(tuple(inputs.get("decoder_input_ids", inputs.get("input_ids")).shape))
        return called(self, inputs, *more)

    monkeypatch.setattr(LanguageModel, "_call_model", counted)
    monkeypatch.setattr(LanguageModel, "try_tuned_path", lambda *a: tried(*a) or shapes.clear())
    return shapes


@pytest.mark.parametrize("kind", ["llama", "t5", "lfm2", "bart"])
def test_probabilities_are_those_of_constrained_decoding(kind, tmp_path, monkeypatch):
    folder, prompting = tiny_language_model(tmp_path, kind), naming()
    expected = np.array(
        [constrained_decoding(folder, prompting.forms[0].filled(*p)) for p in PAIRS]
    )
    assert expected.sum(1) == pytest.approx(1)
    for engine, nodes in [("plain", 384), ("auto", 384), ("auto", 12)]:
        monkeypatch.setattr(language_model, "_NODES", nodes)
        scores, _ = tuned_scores(folder, prompting, PAIRS, engine)
        assert np.log(softmax(scores, axis=1)) == pytest.approx(np.log(expected), abs=1e-3)


def test_a_chat_model_may_copy_the_hyphen_of_the_list(tmp_path):
    folder, prompting = tiny_language_model(tmp_path), naming().model_copy(update={"chat": True})
    (question,) = PromptTokenizer("m", folder, 512).questions(
        prompting, prompting.forms[0], PAIRS[:1]
    )
    decode = transformers.AutoTokenizer.from_pretrained(folder).decode
    assert "- card fee" in map(decode, question.answers.spellings[NAMES.index("card fee")])


def test_a_long_name_does_not_lose_for_its_length():
    answers = AnswerTree((((1,),), ((2, 3, 4, 5, 6),)), is_constrained=True)
    first_tokens = np.log([[0.2, 0.3]])
    scores = answers.class_scores(first_tokens)  # the later tokens are not even asked for
    assert softmax(scores[0]) == pytest.approx([0.4, 0.6])
    assert np.exp(logsumexp(scores)) == pytest.approx(0.5)


@pytest.mark.parametrize("is_constrained", [False, True])
@pytest.mark.parametrize("going_on", [0.1, 0.9, 1.0])
def test_a_name_that_starts_another_gets_what_the_longer_one_leaves(going_on, is_constrained):
    answers = AnswerTree((((1,),), ((1, 0),)), is_constrained)
    scores = answers.class_scores(np.log([[0.5, going_on]]))
    assert np.isfinite(scores).all()
    assert np.exp(scores[0]) == pytest.approx([0.5 * (1 - going_on), 0.5 * going_on], abs=1e-6)


@pytest.mark.parametrize("kind", ["llama", "gpt2", "mistral", "mistral3", "t5", "t5gemma"])
def test_many_classes_take_one_pass_over_one_copy_of_the_text(kind, tmp_path, monkeypatch):
    window = {"sliding_window": 4096} if kind == "mistral" else {}
    folder, shapes = tiny_language_model(tmp_path, kind, **window), passes(monkeypatch)
    prompting = naming([f"{number} or so" for number in range(100, 177)], {}, "{text} Class:")
    scores, _ = tuned_scores(folder, prompting, PAIRS[:1])
    assert len(shapes) <= 2 and all(sequences == 1 for sequences, _ in shapes)
    assert scores == pytest.approx(tuned_scores(folder, prompting, PAIRS[:1], "plain")[0], abs=1e-4)


@pytest.mark.parametrize("kind", ["llama", "lfm2"])
def test_spellings_of_several_tokens_do_not_repeat_the_text(kind, tmp_path, monkeypatch):
    folder, shapes = tiny_language_model(tmp_path, kind), passes(monkeypatch)
    pairs, prompting = [(letter + " word" * 99, "") for letter in "ab"], prompting_of(chat=True)
    reader = PromptTokenizer("tiny", folder, 2048)
    stems = [encoded.stem for encoded in reader.questions(prompting, prompting.forms[0], pairs)]
    tuned_scores(folder, prompting, pairs)
    assert sum(rows * length for rows, length in shapes) < 1.5 * sum(map(len, stems))


@pytest.fixture(scope="module")
def flan(tmp_path_factory):
    folder = checkpoints.find(FLAN, None, tmp_path_factory.getbasetemp()).folder
    return PromptTokenizer(FLAN, folder, 512)


def first_question(reader, prompting):
    return reader.questions(prompting, prompting.forms[0], [("", "")])[0]


def test_an_answer_with_an_unknown_token_is_refused_with_a_cure_that_works(flan):
    with pytest.raises(ModelError, match=r'"是" and "no 否".*unknown token.*`answers`'):
        first_question(flan, prompting_of("{text}:", {"a": "是", "b": "no 否", "c": "maybe"}))
    with pytest.raises(ModelError, match=r'"体育".*unknown token.*`descriptions`.*`label_map`'):
        first_question(flan, naming(["news", "体育"], {}))
    described = naming(["news", "体育"], {"体育": "sport"}, examples=[("Goal!", "", "体育")])
    renamed = naming(["news", "sport"], {}, examples=[("Goal!", "", "sport")])
    assert first_question(flan, described) == first_question(flan, renamed)
    assert described.forms[0].descriptions == {"体育": "sport"}


@pytest.mark.parametrize("key", ["descriptions", "label_map"])
def test_planning_refuses_an_unknown_class_name_until_the_set_has_the_advised_key(key):
    rows = pd.DataFrame({"text": ["We won.", "Shares fell."], "label": ["体育", "money"]})

    def plan(**keys):
        model = {"architecture": "prompted", "pretrained": FLAN}
        study = {"evaluate": ["t"], "data": {"t": {"test": rows, **keys}}, "models": {"m": model}}
        resolver = resolver_for(study)
        check_conditions(resolver, [condition_for(resolver, "m", None)])

    with pytest.raises(SeedwiseError, match=rf"体育.*\[data\.NAME\].*`{key}`"):
        plan()
    plan(**{key: {"体育": "sport", "money": "finance"}})


def test_words_that_two_classes_share_count_for_neither(flan):
    shared = first_question(flan, naming(["news", "sport"], {"news": "other", "sport": "other"}))
    assert shared.answers == first_question(flan, naming(["news", "sport"], {})).answers
    with pytest.raises(ModelError, match="same tokens as another answer"):
        first_question(flan, naming(["a b", "a  b"], {}))
