"""The sets that a zero-shot model is scored on, and the classes that it chooses among."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from seedwise import labels
from seedwise.backends.descriptions import (
    NUMBERED_CLASS,
    Descriptions,
    study_descriptions,
    task_descriptions,
)
from seedwise.data.pairs import PairSet
from seedwise.errors import SpecError
from seedwise.planning.resolver import Resolver
from seedwise.store.template_records import ClassList, class_list_for
from seedwise.wording import listing

_ANSWER_WORDS = {"yes", "no", "true", "false"}


@dataclass(frozen=True)
class ZeroShotSets:
    evaluate: list[PairSet]
    validation: PairSet | None  # for choosing a temperature or a threshold
    class_lists: list[ClassList]


def zero_shot_sets(resolver: Resolver, model: str, refs: Sequence[str]) -> ZeroShotSets:
    """Find the study's sets of single texts. `refs` names the model's training sets.

    The model is scored on their held-out splits and on `evaluate`. No training row is read.
    """
    splits = [data for data in map(resolver.splits, refs) if data.train.is_single]
    held_out = [resolver.evaluated(data.held_out) for data in splits if data.held_out]
    stressed = [pairs for plain in held_out for pairs in resolver.stress_tests(plain)]
    listed = [pairs for pairs in resolver.listed("evaluate") if pairs.is_single]
    tests = [resolver.evaluated(data.test) for data in splits if data.test]  # beside NAME:cv
    sets = list({pairs.on: pairs for pairs in (*held_out, *tests, *listed, *stressed)}.values())
    validation = next((resolver.evaluated(d.validation) for d in splits if d.validation), None)
    descriptions = study_descriptions(resolver, [*refs, *resolver.spec.evaluated])
    with resolver.error_context(f"models.{model}"):
        class_lists = _class_lists([data.train for data in splits], sets, descriptions)
    return ZeroShotSets(sets, validation, class_lists)


def nothing_to_score_error(resolver: Resolver, model: str, pretrained: str) -> SpecError:
    """Explain why a model has no set. For a set of pairs, name what works in its place."""
    splits = map(resolver.splits, resolver.spec.train_of(model))
    sets = [*(data.held_out or data.train for data in splits), *resolver.listed("evaluate")]
    pairs = next((pairs for pairs in sets if not pairs.is_single), None)
    if pairs is None:
        return SpecError(
            'there is no set to score this model on. Name a set in evaluate = ["NAME"].'
        )
    advice = 'For pairs, use architecture = "prompted" or "embeddings".'
    if labels.is_nli(pairs.labels):
        words = [str(resolver.folder.path), "--checkpoint", pretrained, "--on", pairs.on]
        advice = (
            "An NLI checkpoint can label pairs directly: remove this model, run the study, and "
            f"then use `seedwise evaluate {shlex.join(words)}`. For a sentence encoder, use "
            'architecture = "embeddings".'
        )
    return SpecError(f"a zero-shot model reads single texts, and {pairs.on} has pairs. {advice}")


def _class_lists(
    trained_on: Sequence[PairSet], evaluated: Sequence[PairSet], descriptions: Descriptions
) -> list[ClassList]:
    """Return the lists of classes that a run must store to score these sets."""
    sets_by_classes: dict[tuple[str, ...], list[PairSet]] = {}
    for pairs in trained_on:
        sets_by_classes.setdefault(tuple(sorted(pairs.labels)), []).append(pairs)
    for pairs in (pairs for pairs in evaluated if pairs.labels):
        known = [ClassList(classes=list(classes)) for classes in sets_by_classes]
        classes = tuple(class_list_for(known, pairs.labels).classes)
        sets_by_classes.setdefault(classes, []).append(pairs)
    if evaluated and not sets_by_classes:
        raise SpecError(
            f"{evaluated[0].on} has no labels, so its classes are unknown. Name them with `labels` "
            f"in [data.{evaluated[0].name}]."
        )
    class_lists: list[ClassList] = []
    for classes, sets in sets_by_classes.items():
        inherited = class_list_for(class_lists, classes).descriptions
        described = {name: text for name, text in inherited.items() if name in classes}
        described |= task_descriptions((pairs.name for pairs in sets), classes, descriptions)
        class_lists.append(ClassList(classes=list(classes), descriptions=described))
        require_meaningful(class_lists[-1], sets[0].name, f"in [data.{sets[0].name}]")
    # An unrelated set without descriptions needs no list. Adding one then keeps the runs' ids.
    return class_lists[:1] + [
        task
        for task in class_lists[1:]
        if task.descriptions
        or any(set(task.classes) & set(other.classes) for other in class_lists if other is not task)
    ]


def require_meaningful(class_list: ClassList, name: str, where: str) -> None:
    """Raise unless the words for each class tell it from the others.

    `name` is the set's name, and `where` is the place in which the user can describe its classes.
    """
    classes = class_list.classes
    if len(classes) < 2:
        raise SpecError(
            f"{name} has only one class, so a zero-shot model has nothing to choose among. Name "
            f"all the classes with `labels` {where}."
        )
    are_answers = all((len(c) == 1 and c.isascii()) or c.lower() in _ANSWER_WORDS for c in classes)
    undescribed = [label for label in classes if label not in class_list.descriptions]
    if bare := [label for label in undescribed if are_answers or NUMBERED_CLASS.fullmatch(label)]:
        raise SpecError(
            "a zero-shot model knows a class only by its name or description, and these class "
            f"names of {name} have no meaning to the model: {listing(bare, most=4)}. Describe each "
            f'of these classes {where}, as in descriptions = {{ "{bare[0]}" = "a complaint about a '
            'late parcel" }.'
        )
    owners: dict[str, str] = {}
    for label, phrase in zip(classes, class_list.phrases, strict=True):
        if (owner := owners.setdefault(phrase.casefold(), label)) != label:
            raise SpecError(
                f'"{phrase}" would stand for both {owner} and {label} of {name}. Give them '
                f"different `descriptions` {where}."
            )
