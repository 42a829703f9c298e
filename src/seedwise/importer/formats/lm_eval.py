"""Reads the samples that lm-evaluation-harness logs."""

import json
import re
from contextlib import suppress
from typing import Any

from seedwise.data.columns import TEXT_NAMES
from seedwise.data.formats.text_table import TextTable, cell_text, column_key, from_rows
from seedwise.errors import DataError
from seedwise.importer.labels import LabelDecoder
from seedwise.labels import CONTRADICTION, ENTAILMENT, NEUTRAL, NON_ENTAILMENT

KIND = "an lm-evaluation-harness log"
_RESPONSES = "filtered_resps"
_MALFORMED = (ValueError, KeyError, TypeError, IndexError, AttributeError)

_CHOICES_OF_TASK = {
    "mnli": ["true", "neither", "false"],
    "anli": ["true", "neither", "false"],
    "rte": ["true", "false"],
    "qnli": ["yes", "no"],
    "wnli": ["false", "true"],
}
_THREE_WAY = {"true": ENTAILMENT, "neither": NEUTRAL, "false": CONTRADICTION}
_TWO_WAY = {"true": ENTAILMENT, "yes": ENTAILMENT, "false": NON_ENTAILMENT, "no": NON_ENTAILMENT}


def recognises(table: TextTable) -> bool:
    return _RESPONSES in table.columns


def convert(table: TextTable, decoder: LabelDecoder) -> TextTable:
    """Convert a log to a table. A log has no predictions, so its log-likelihoods are the scores."""
    cells = {name: table.values(name) for name in table.columns}
    samples = [{name: cells[name][row] for name in cells} for row in range(len(table))]
    default_choices = _choices_of_task(table.source) or _infer_choices(samples)
    rows = []
    for row, sample in enumerate(samples):
        try:
            rows.append(_convert_sample(sample, default_choices, decoder))
        except _MALFORMED:
            raise DataError(
                f"{table.place(row)}: this is not a whole lm-evaluation-harness sample, with "
                f"doc_id and a log-likelihood for each choice in {_RESPONSES}."
            ) from None
    header = list(rows[0])
    ordered = ([converted.get(name) for name in header] for converted in rows)
    return from_rows(table.source, header, zip(table.places, ordered, strict=True), table.unit)


def _convert_sample(
    cells: dict[str, str], default_choices: list[str], decoder: LabelDecoder
) -> dict[str, Any]:
    sample: dict[str, Any] = {"row": cells["doc_id"]}
    doc = {column_key(key): value for key, value in json.loads(cells.get("doc") or "{}").items()}
    if texts := next((pair for pair in TEXT_NAMES if set(pair) <= doc.keys()), None):
        sample |= {"premise": doc[texts[0]], "hypothesis": doc[texts[1]]}
    responses = json.loads(cells[_RESPONSES])
    if len(responses) == 1 and isinstance(responses[0], str):  # a task that generates its answer
        return sample | {"prediction": responses[0].strip(" .\n")}
    scores = [float(response[0]) for response in responses]
    choices = _logged_choices(cells) or default_choices
    names: list[str | None] = [choice if decoder.knows(choice) else None for choice in choices]
    if None in names and decoder.is_nli:
        meanings = _THREE_WAY if len(scores) == 3 else _TWO_WAY
        names = [name or meanings.get(choice) for name, choice in zip(names, choices, strict=True)]
    target = cells.get("target", "").lower()
    number = choices.index(target) if target in choices else target
    if len(set(names) - {None}) != len(scores):
        return sample | {"scores": scores} | ({"gold": number} if str(number).isdecimal() else {})
    sample["scores"] = dict(zip(names, scores, strict=True))
    return sample | ({"gold": names[int(number)]} if str(number).isdecimal() else {})


def _logged_choices(cells: dict[str, str]) -> list[str]:
    """Return a sample's choices. A log from mid-2023 has none, since it kept only one request."""
    arguments = json.loads(cells.get("arguments") or "[]")
    if isinstance(arguments, dict):  # older releases wrote a list of [context, choice]
        in_order = (arguments[f"gen_args_{number}"] for number in range(len(arguments)))
        arguments = [[request["arg_0"], request["arg_1"]] for request in in_order]
    requests = [request for request in arguments if isinstance(request, list)]
    return [cell_text(request[1]).strip().lower() for request in requests]


def _choices_of_task(source: str) -> list[str]:
    """Look up the choices of the task that the file is named after."""
    task = re.search(r"samples_([a-z]+)_[^/]*$", source)
    return _CHOICES_OF_TASK.get(task[1], []) if task else []


def _infer_choices(samples: list[dict[str, str]]) -> list[str]:
    """Infer the choices from correct samples, whose target is the likeliest choice."""
    words: dict[int, set[str]] = {}
    with suppress(*_MALFORMED):
        for cells in (sample for sample in samples if float(sample["acc"]) == 1):
            scores = [float(response[0]) for response in json.loads(cells[_RESPONSES])]
            words = words or {position: set() for position in range(len(scores))}
            words[scores.index(max(scores))].add(cells["target"].lower())
    choices = [targets.pop() for targets in words.values() if len(targets) == 1]
    return choices if len(choices) == len(words) and not any(map(str.isdecimal, choices)) else []
