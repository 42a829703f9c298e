"""A prompted model's prompts, each in the forms that the study's sets need."""

from collections.abc import Sequence
from typing import NamedTuple

from seedwise import labels
from seedwise.backends.descriptions import Descriptions, find_class, task_descriptions
from seedwise.data.pairs import PairSet, kind_of
from seedwise.errors import SpecError
from seedwise.spec.default_prompts import NLI_PROMPTS, class_name_prompts
from seedwise.spec.prompts import ClassNamePrompt, Prompt
from seedwise.wording import listing

Forms = list[Prompt]  # one prompt, in a form for each list of classes


class _AnswerChoices(NamedTuple):
    """The classes that a model chooses among."""

    answers: dict[str, str]
    descriptions: dict[str, str]


def prompts_for(
    written: Sequence[Prompt] | None,
    trained_on: Sequence[PairSet],
    evaluated: Sequence[PairSet],
    descriptions: Descriptions,
) -> list[Forms]:
    """Return the model's prompts, or the defaults, each in every form that the sets need.

    `written` is the model's key `prompts`, and `trained_on` the training sets of its study.
    """
    sets = [*trained_on, *evaluated]
    if written and written[0].answers:
        known = [label for pairs in sets for label in pairs.labels]
        return [[_with_set_spelling(prompt, known)] for prompt in written]
    if written:
        is_single, texts = written[0].is_single, [prompt.text for prompt in written]
    else:
        is_single = sets[0].is_single and not any(map(_is_nli, sets))
        texts = class_name_prompts(is_single)
    same_kind = [pairs for pairs in sets if pairs.is_single == is_single]
    if written and not same_kind:
        raise _cannot_score_error(written[0], sets[0])
    nli = [pairs for pairs in same_kind if _is_nli(pairs)]
    has_nli_forms = bool(nli) and not written and not any(p.name in descriptions for p in nli)
    others = [pairs for pairs in same_kind if not (has_nli_forms and pairs in nli)]
    tasks = _class_lists(others, trained_on, descriptions)
    return [
        [
            *(NLI_PROMPTS[number] if has_nli_forms else ()),
            *(ClassNamePrompt(text=text, **task._asdict()) for task in tasks),
        ]
        for number, text in enumerate(texts)
    ]


def with_examples_from(prompts: Sequence[Forms], train: PairSet) -> list[Forms]:
    """Each prompt in the one form that answers every class of the examples' set."""
    fitting = [[form for form in forms if not form.unanswered(train.labels)] for forms in prompts]
    if not fitting[0] or fitting[0][0].is_single != train.is_single:
        raise _cannot_score_error(prompts[0][0], train)
    return [forms[:1] for forms in fitting]


def answerable(forms: Forms, sets: Sequence[PairSet]) -> list[PairSet]:
    """Return the sets that the prompt can score, skipping sets of another task.

    Raise if no set is left, or if a set of the prompt's task has a class with no answer.
    """
    same_kind = [pairs for pairs in sets if pairs.is_single == forms[0].is_single]
    if not same_kind:
        raise _cannot_score_error(forms[0], sets[0])
    able = [pairs for pairs in same_kind if any(form.can_score(pairs.labels) for form in forms)]
    for pairs in same_kind:
        is_same_task = len(set(forms[0].answers) & set(pairs.labels)) > 1
        is_same_task |= labels.is_nli(forms[0].answers) and labels.is_nli(pairs.labels)
        if pairs not in able and (is_same_task or not able):
            raise _cannot_score_error(forms[0], pairs)
    return able


def _is_nli(pairs: PairSet) -> bool:
    return labels.is_nli(pairs.labels) and not pairs.is_single


def _class_lists(
    sets: Sequence[PairSet], trained_on: Sequence[PairSet], descriptions: Descriptions
) -> list[_AnswerChoices]:
    """Return a list of classes for each task among the sets.

    A set that has only some of a training set's classes is asked with all of those classes.
    A shorter list would make the task easier for a prompted model than for a trained one.
    """
    by_classes: dict[frozenset[str], list[PairSet]] = {}
    for pairs in sets:
        classes = frozenset(pairs.labels)
        wider = (frozenset(train.labels) for train in trained_on if train in sets)
        if pairs not in trained_on and classes not in by_classes:
            classes = next(
                (training_classes for training_classes in wider if classes <= training_classes),
                classes,
            )
        by_classes.setdefault(classes, []).append(pairs)
    return [_class_list(task_sets, descriptions) for task_sets in by_classes.values()]


def _class_list(sets: Sequence[PairSet], descriptions: Descriptions) -> _AnswerChoices:
    """Collect the answers and descriptions of one task. The first of `sets` has every class."""
    name, classes = sets[0].name, sorted(sets[0].labels)
    if len(classes) < 2:
        raise SpecError(
            f"{sets[0].on} has only one class, so a prompt has no classes to list. "
            f"Name all the classes with `labels` in [data.{name}]."
        )
    described = task_descriptions((pairs.name for pairs in sets), classes, descriptions)
    answers = {label: labels.with_spaces(label) for label in classes}
    described = {k: v for k, v in described.items() if v.lower() != answers[k].lower()}
    owners: dict[str, str] = {}
    for label, wording in [*answers.items(), *described.items()]:
        if (owner := owners.setdefault(wording.casefold(), label)) != label:
            raise SpecError(
                f'"{wording}" would stand for both {owner} and {label} of {name}. '
                f"In [data.{name}], rename one class with `label_map`, or change `descriptions`."
            )
    return _AnswerChoices(answers, described)


def _with_set_spelling(prompt: Prompt, classes: Sequence[str]) -> Prompt:
    answers = {find_class(key, classes) or key: text for key, text in prompt.answers.items()}
    if len(answers) < len(prompt.answers):
        raise SpecError("a class is given twice, in two spellings. Remove one.")
    return prompt.model_copy(update={"answers": answers})


def _cannot_score_error(prompt: Prompt, pairs: PairSet) -> SpecError:
    if prompt.is_single != pairs.is_single:
        wanted = "{text}" if pairs.is_single else "{premise} and {hypothesis}"
        return SpecError(
            f"the prompts are for {kind_of(prompt.is_single)}, but {pairs.on} has "
            f"{kind_of(pairs.is_single)}. Write `prompts` with {wanted}, or leave the set out."
        )
    cure = "Give `answers` for every class, or leave `answers` out to use the class names."
    if prompt.names_classes or any(prompt in forms for forms in NLI_PROMPTS):
        cure = (
            "With `shots`, the classes come from the training set. Add the missing classes to the "
            "training set's `labels`."
        )
    return SpecError(
        f"the prompts have no answer for {listing(prompt.unanswered(pairs.labels), most=8)}, "
        f"which {pairs.on} has. {cure}"
    )
