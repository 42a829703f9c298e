"""Compares ways to score class names of different lengths, on Banking77.

    python benchmarks/class_names.py [--model google/flan-t5-small] [--rows 300]

seedwise uses constrained decoding.
"""

import argparse
import time
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers

import seedwise
from seedwise.models.hub import checkpoints
from seedwise.models.prompted import layout
from seedwise.models.prompted.answer_tree import AnswerTree, Floats, Tokens, path_to
from seedwise.models.prompted.language_model import LanguageModel
from seedwise.models.prompted.questions import PromptTokenizer
from seedwise.spec.prompts import ClassNamePrompt
from seedwise.store.prompt_records import Prompting

REPLY = "Reply with the name of the class and nothing else.\nClass:"
TEXTS = [
    "Text: {text}\n\nWhich of these classes fits the text best?\n{classes}\n\n" + REPLY,
    "These are the classes:\n{classes}\n\nText: {text}\n\nWhich class is it in? " + REPLY,
    "Classify the message as one of these:\n{classes}\n\nMessage: {text}\nCategory:",
]


def whole_name_scores(answers: AnswerTree, edges: Floats, per_token: bool) -> list[float]:
    """The best spelling's mean log-probability per token, or else the spellings' total."""

    def logprob(tokens: Tokens) -> float:
        return sum(edges[0, answers.edges[node[:-1]][node[-1]]] for node in path_to(tokens)[1:])

    if per_token:
        return [max(logprob(t) / len(t) for t in group) for group in answers.spellings]
    return [np.logaddexp.reduce([logprob(t) for t in group]) for group in answers.spellings]


@cache
def without_upper_case(answers: AnswerTree, folder: Path) -> AnswerTree:
    """Upper case takes many tokens, most of them easy to predict, which would skew the mean."""
    decode = transformers.AutoTokenizer.from_pretrained(folder).decode
    return AnswerTree(
        tuple(tuple(t for t in group if not decode(t).isupper()) for group in answers.spellings)
    )


def greedy_replies(folder: Path, stems: list[list[int]]) -> list[str]:
    is_pair = transformers.AutoConfig.from_pretrained(folder).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if is_pair else transformers.AutoModelForCausalLM
    model = kind.from_pretrained(folder, dtype="float32")
    tokenizer, replies = transformers.AutoTokenizer.from_pretrained(folder), []
    for stem in stems:
        written = model.generate(torch.tensor([stem]), max_new_tokens=16, do_sample=False)[0]
        reply = tokenizer.decode(written[0 if is_pair else len(stem) :], skip_special_tokens=True)
        replies.append(reply.strip(" .\n").lower())
    return replies


def main(name: str, count: int) -> None:
    checkpoint, rows = checkpoints.find(name, None, Path()), seedwise.data_show("banking77")
    names = {label: label.replace("_", " ") for label in rows["label"].unique()}
    rows = rows.sample(count, random_state=0)
    tokenizer = PromptTokenizer(name, checkpoint.folder, 2048)
    model = LanguageModel(checkpoint.weights_folder, torch.device("cpu"), torch.float32)
    assert model.try_tuned_path(2048) is None
    results = []
    for number, text in enumerate(TEXTS):
        form = ClassNamePrompt(text=text, answers=names, descriptions={})
        prompting = Prompting(forms=[form], examples=[], chat=bool(checkpoint.chat_template))
        pairs: list[layout.Pair] = [(text, "") for text in rows["text"]]
        questions = tokenizer.questions(prompting, form, pairs)
        prefix, chosen, seconds = model.shared_prefix(questions), defaultdict(list), 0.0
        for question in questions:
            began = time.process_time()
            edges = model.score_batch([question.stem], question.answers, prefix)
            chosen["constrained"].append(question.answers.class_scores(edges).argmax())
            seconds += time.process_time() - began
            whole = without_upper_case(question.answers, checkpoint.folder)
            edges = model.score_batch([question.stem], whole, prefix)
            chosen["sum"].append(np.argmax(whole_name_scores(whole, edges, False)))
            chosen["mean"].append(np.argmax(whole_name_scores(whole, edges, True)))
        codes = {answer.lower(): code for code, answer in enumerate(form.choices)}
        replies = greedy_replies(checkpoint.folder, [question.stem for question in questions])
        said = np.array([codes.get(reply, -1) for reply in replies])
        gold = np.array([form.classes.index(label) for label in rows["label"]])
        by_length = np.argsort([len(answer) for answer in form.choices], kind="stable")
        shortest, _, longest = (np.isin(gold, third) for third in np.array_split(by_length, 3))
        print(
            f"Prompt {number}: {seconds / count:.2f} CPU seconds a row when constrained. "
            f"{(said >= 0).mean():.1%} of greedy replies are a class's name, and "
            f"{(said == gold).mean():.1%} are the right one.",
            flush=True,
        )
        for method, answers in chosen.items():
            is_right = np.array(answers) == gold
            results.append(
                {
                    "method": method,
                    "prompt": number,
                    "accuracy": is_right.mean(),
                    "shortest third": is_right[shortest].mean(),
                    "longest third": is_right[longest].mean(),
                    "as greedy reply": (np.array(answers) == said)[said >= 0].mean(),
                }
            )
        print(pd.DataFrame(results[-len(chosen) :]).round(3).to_string(index=False), flush=True)
    table = pd.DataFrame(results).drop(columns="prompt").groupby("method").mean()
    print("Means over the prompts:", table.round(3), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google/flan-t5-small")
    parser.add_argument("--rows", type=int, default=300)
    arguments = parser.parse_args()
    main(arguments.model, arguments.rows)
