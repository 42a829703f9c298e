"""The backend of zero-shot models. A job gets the texts, and its worker makes the pairs."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from seedwise import labels
from seedwise.backends import sizes, stored_checkpoint
from seedwise.backends.network.token_cache import LazyTokenizer, TokenCache
from seedwise.backends.network.training_jobs import self_check_for
from seedwise.backends.text_cache import TextCache
from seedwise.backends.unknown_tokens import share_for_checkpoint, unknown_token_warnings
from seedwise.backends.zero_shot.classes import require_meaningful, zero_shot_sets
from seedwise.backends.zero_shot.conditions import (
    ZeroShotCondition,
    hashed_settings,
    zero_shot_condition,
)
from seedwise.backends.zero_shot.methods import as_classifier
from seedwise.data.pairs import SINGLE, PairSet
from seedwise.jobs.job import Job
from seedwise.models.hub import encoder_files
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.models.tokenize.hypotheses import HypothesisTokenizer
from seedwise.planning.backend import Backend, Cost
from seedwise.planning.conditions import (
    ConditionRequest,
    Need,
    PlannedCondition,
    PlannedRun,
    Scoring,
)
from seedwise.planning.resolver import Resolver
from seedwise.spec.recipe import Recipe, recipe_of
from seedwise.spec.zero_shot_recipe import TEMPLATE_COUNT, ZeroShotRecipe
from seedwise.store import textless
from seedwise.store.folder import Folder
from seedwise.store.template_records import ClassList, Templating, class_list_for
from seedwise.wording import count, listing

logger = logging.getLogger(__name__)
_IN_A_STUDY_FILE = "in the set's [data] table, with the set under the study file's `evaluate`"


class ZeroShotBackend(Backend):
    def condition(self, resolver: Resolver, request: ConditionRequest) -> ZeroShotCondition:
        return zero_shot_condition(resolver, request)

    def check(self, resolver: Resolver, condition: PlannedCondition) -> None:
        assert isinstance(condition, ZeroShotCondition)
        sets = condition.sets_for("main")
        _require_usable(condition.recipe, condition.checkpoint, condition.templatings, sets)

    def warnings(
        self, resolver: Resolver, conditions: Sequence[PlannedCondition], is_dry_run: bool
    ) -> list[str]:
        warnings: list[str] = []
        for condition in conditions:
            assert isinstance(condition, ZeroShotCondition)
            share = share_for_checkpoint(resolver, condition.checkpoint)
            warnings += unknown_token_warnings(resolver, condition, condition.evaluate, share)
        return list(dict.fromkeys(warnings))

    def prepare(self, resolver: Resolver, needs: Sequence[Need]) -> list[Job]:
        """Make the jobs, grouped by checkpoint, since a worker keeps only one model loaded."""
        inputs, jobs = _JobInputs(resolver.folder.cache), dict[Path, list[Job]]()
        for need in needs:
            condition = need.condition
            assert isinstance(condition, ZeroShotCondition)
            fields = inputs.fields(condition.recipe, condition.checkpoint, [*need.sets.values()])
            jobs.setdefault(condition.checkpoint.folder, []).append(need.job(**fields))
        return [job for group in jobs.values() for job in group]

    def before_jobs(
        self, resolver: Resolver, needs: Sequence[Need], say: Callable[[str], None]
    ) -> None:
        pairs: Counter[str] = Counter()
        for need in needs:
            sets = list(need.sets.values())
            pairs[need.condition.model] += self.pair_count(need.planned, sets) or 0
        for model, number in (+pairs).items():
            say(f"{model} scores {count(number, 'pair')} of a text and a hypothesis.")

    def prepare_scoring(
        self, folder: Folder, cache: Path, scorings: Sequence[Scoring]
    ) -> list[Job]:
        by_condition: dict[str, list[Scoring]] = {}
        for scoring in scorings:
            by_condition.setdefault(scoring.run.condition.hash, []).append(scoring)
        inputs, jobs = _JobInputs(cache), list[Job]()
        for same in by_condition.values():
            recipe, sets = recipe_of(same[0].record.settings), same[0].sets
            assert isinstance(recipe, ZeroShotRecipe)
            templatings = [_stored_templating(scoring) for scoring in same]
            checkpoint = _stored_checkpoint(folder, same[0], recipe)
            _check_new_classes(same[0].run.condition.model, templatings[0], sets[0])
            _require_usable(recipe, checkpoint, templatings, sets)
            jobs += [s.job(**inputs.fields(recipe, checkpoint, s.sets)) for s in same]
        return jobs

    def pair_count(self, planned: PlannedRun, sets: Sequence[PairSet]) -> int | None:
        condition = planned.condition
        assert isinstance(condition, ZeroShotCondition)
        if condition.recipe.method != "nli":
            return None
        shapes = [(len(pairs.rows), pairs.labels) for pairs in sets]
        return _pair_count(condition.templatings[0].class_lists, shapes)

    def guess_pair_count(
        self, resolver: Resolver, model: str, absent: Sequence[tuple[int, Sequence[str]]]
    ) -> int | None:
        recipe = resolver.spec.models[model].recipe(None)
        assert isinstance(recipe, ZeroShotRecipe)
        refs = list(filter(resolver.library.training_at_hand, resolver.spec.train_of(model)))
        at_hand = zero_shot_sets(resolver, model, refs)
        sets = {p.fingerprint: p for p in (*at_hand.evaluate, at_hand.validation) if p}.values()
        shapes = [(rows, classes) for rows, classes in absent if not labels.is_nli(classes)]
        shapes += [(len(pairs.rows), pairs.labels) for pairs in sets]
        return None if recipe.method == "similarity" else _pair_count(at_hand.class_lists, shapes)

    def guess_costs(self, recipe: Recipe, sets: Sequence[tuple[int, Sequence[str]]]) -> list[Cost]:
        assert isinstance(recipe, ZeroShotRecipe)
        runs = len(recipe.templates) if recipe.templates else TEMPLATE_COUNT
        return runs * super().guess_costs(recipe, sets)


def _pair_count(
    class_lists: Sequence[ClassList], shapes: Sequence[tuple[int, Sequence[str]]]
) -> int:
    """Count one template's pairs, given each set's rows and classes."""
    return sum(rows * len(class_list_for(class_lists, classes).classes) for rows, classes in shapes)


class _JobInputs:
    """Writes into a cache what the jobs' workers read."""

    def __init__(self, cache: Path) -> None:
        self._texts, self._tokenizers = TextCache(cache), TokenCache(cache)

    def fields(
        self, recipe: ZeroShotRecipe, checkpoint: Checkpoint, sets: Sequence[PairSet]
    ) -> dict[str, Any]:
        """Return the fields of a job that describe its model and its sets."""
        inputs, self_check = {"folder": checkpoint.folder}, None
        if recipe.method == "nli":
            classifier = as_classifier(recipe)
            tokenizer = LazyTokenizer(classifier, checkpoint, None)
            inputs["tokenizer"] = self._tokenizers.tokenizer_folder(tokenizer)
            inputs["weights"] = checkpoint.weights_folder
            self_check = self_check_for(classifier, checkpoint)
        return {
            "inputs": inputs,
            "evaluate": [self._texts.prepare(pairs, SINGLE) for pairs in sets],
            "steps": sum(len(pairs.rows) for pairs in sets),
            "is_small": sizes.is_small(checkpoint),
            "memory": sizes.prompting_memory(checkpoint),
            "self_check": self_check,
        }


def _require_usable(
    recipe: ZeroShotRecipe,
    checkpoint: Checkpoint,
    templatings: Sequence[Templating],
    sets: Sequence[PairSet],
) -> None:
    """Raise if the encoder's library is missing, or if a hypothesis would have to be cut."""
    if recipe.method == "similarity":
        encoder_files.require_library()
        return
    hypotheses = dict.fromkeys(
        sentence
        for templating in templatings
        for pairs in sets
        for sentence in templating.sentences(templating.class_list_for(pairs.labels))
    )
    HypothesisTokenizer(checkpoint, as_classifier(recipe)).longest(list(hypotheses))


def _check_new_classes(model: str, templating: Templating, pairs: PairSet) -> None:
    """Check the names of classes that the study did not have, and say that they are used."""
    class_list = templating.class_list_for(pairs.labels)
    require_meaningful(class_list, pairs.name, _IN_A_STUDY_FILE)
    known = {name for task in templating.class_lists for name in task.classes}
    if new := [name for name in class_list.classes if name not in known]:
        logger.info(
            f"{model} chooses among {len(class_list.classes):,} classes on {pairs.on}, and has "
            f"only the name, with no description, for {listing(new, most=4)}."
        )


def _stored_templating(scoring: Scoring) -> Templating:
    if not textless.has_whole_prompt(scoring.record):
        raise textless.NoTextError(f"the template and descriptions of {scoring.run.name}")
    assert scoring.record.templating is not None
    return scoring.record.templating


def _stored_checkpoint(folder: Folder, scoring: Scoring, recipe: ZeroShotRecipe) -> Checkpoint:
    """Find the run's checkpoint. Raise if its weights or its pooling have changed."""
    run, record, advice = scoring.run, scoring.record, "Run the study file again"
    checkpoint = stored_checkpoint.find_again(folder, run, record, advice)
    encoder = hashed_settings(recipe, checkpoint).get("encoder")
    if encoder != record.identity["settings"].get("encoder"):
        raise stored_checkpoint.changed_error(checkpoint, run.condition.model, advice)
    return checkpoint
