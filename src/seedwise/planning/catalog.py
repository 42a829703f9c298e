"""Enters a plan in the study folder's catalog, and sets aside the runs that it replaces."""

import logging
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

from seedwise.data import checks
from seedwise.data.formats.read import paths_of
from seedwise.data.pairs import PairSet
from seedwise.errors import SpecError
from seedwise.keys import ConditionKey
from seedwise.planning.conditions import PlannedCondition
from seedwise.planning.plan import Plan
from seedwise.planning.resolver import Resolver
from seedwise.planning.trained_condition import TrainedCondition
from seedwise.store import reading_options, training_text
from seedwise.store.catalog import PREPARING, Catalog, Condition, Run
from seedwise.store.folder import Folder
from seedwise.store.migrate.prompted import is_earlier_default
from seedwise.store.reading_options import ReadingOptions
from seedwise.store.set_info import ExtraRowsLeak, TrainingInfo
from seedwise.wording import count

logger = logging.getLogger(__name__)


def enter_sets(resolver: Resolver, conditions: Sequence[PlannedCondition]) -> None:
    """Store the evaluated sets, and what is known of the training sets."""
    folder, spec = resolver.folder, resolver.spec
    reported = {pairs.on: pairs for c in conditions for pairs in c.reported_sets}
    sets = dict(reported)
    for validation in filter(None, (condition.validation_split for condition in conditions)):
        sets.setdefault(validation.on, validation)
    trained = [condition for condition in conditions if isinstance(condition, TrainedCondition)]
    with folder.editing() as catalog:
        require_free_names(resolver, catalog, conditions)
        catalog.title = spec.title or resolver.study.name
        catalog.metric, catalog.positive = spec.metric, spec.positive
        for pairs in sets.values():
            folder.add_set(catalog, pairs, listed=pairs.on in reported)
        reading_options.remember(folder, _reading_options(resolver))
        for ref in {c.train.name: str(c.request.train) for c in trained}.values():
            train = resolver.training_rows(ref)
            catalog.training[train.name] = _training_info(train, list(sets.values()), catalog)
            folder.add_training_rows(train)
        for condition in {id(c.rows): c for c in trained if c.recipe.extra_train}.values():
            _record_leaks(condition, catalog.training[condition.train.name])


def _store_training_rows(folder: Folder, plan: Plan) -> None:
    """Store hashes of each seed's training rows, and their text where a data map needs it."""
    runs = (p for p in plan.runs if p.run.condition.role not in ("bias", "fold"))
    trained = [p.condition for p in runs if isinstance(p.condition, TrainedCondition)]
    for pairs in {c.rows.fingerprint: c.rows for c in trained}.values():
        folder.add_training_rows(pairs)
    with_dynamics = {c.rows.fingerprint: c.rows for c in trained if c.settings.get("dynamics")}
    added = [pairs.on for pairs in with_dynamics.values() if training_text.add(folder, pairs)]
    for on in dict.fromkeys(added):
        logger.info(
            f"Since `dynamics` is on, the study folder {folder.path} holds the text of {on}."
        )


def _reading_options(resolver: Resolver) -> dict[str, ReadingOptions]:
    """How each of the user's sets that the study trains or evaluates on was read."""
    spec, options = resolver.study.spec, {}
    trains = [ref for model in spec.models for ref in spec.train_of(model)]
    for ref in dict.fromkeys([*trains, *spec.evaluated]):
        named = resolver.library.find(resolver.library.without_stress(ref)[0])[0]
        if named.builtin is None:
            sources = [named.spec.file] if named.spec.file is not None else []
            sources += named.spec.sources().values()
            paths = [path for source in sources for path in paths_of(source, resolver.study.base)]
            options[named.name] = ReadingOptions.from_spec(named.spec, paths)
    return options


def enter_runs(resolver: Resolver, plan: Plan) -> None:
    """List the plan's runs, and decide what becomes of the runs that the catalog lists already."""
    models = list(resolver.spec.models)  # tables take their order of models from the catalog
    runs = sorted((p.run for p in plan.runs), key=lambda run: models.index(run.condition.model))
    planned = {run.slot: run for run in runs}
    with resolver.folder.editing() as catalog:
        succession = _Succession(resolver, plan, catalog.conditions)
        _store_training_rows(resolver.folder, plan)
        was_current = [r for r in catalog.runs if r.prompt is not None and r.condition.current]
        kept = {r.slot: r for r in catalog.runs if r.slot in planned or succession.keeps(r)}
        catalog.runs = list((kept | planned).values())
    set_aside = [
        r for r in was_current if not r.condition.current and r.id not in succession.run_ids
    ]
    _announce_set_aside(resolver.folder, set_aside)


class _Succession:
    """Decides whether each listed run that a new plan lacks is kept, set aside or dropped."""

    def __init__(self, resolver: Resolver, plan: Plan, stored: Sequence[Condition]) -> None:
        self._study, self._folder = resolver.study, resolver.folder
        self.run_ids = {planned.run.id for planned in plan.runs}
        conditions = [planned.run.condition for planned in plan.runs]
        self._names = {(c.model, c.train) for c in conditions if c.role not in PREPARING}
        self._names |= {
            (model, resolver.library.name_of(str(ref))) for model, ref in plan.undecided
        }
        self._main = {(c.model, c.train, c.hash): c for c in conditions if c.role == "main"}
        self._hashes = {condition.hash for condition in self._main.values()}
        self._dropped_sizes = _dropped_sizes(list(self._main.values()), stored)

    def keeps(self, run: Run) -> bool:
        """Whether the run stays listed. A run that stays is made current or set aside.

        The current recipe's finished seeds and sizes stay in the tables if the file drops them.
        """
        old = run.condition
        if not old.is_planned:
            return True
        is_dropped = old.model not in self._study.all_models
        # A prompted model that was both renamed and edited keeps all its runs under the old name.
        if (
            is_dropped
            and run.id in self.run_ids
            and (run.prompt is None or old.hash in self._hashes)
        ):
            return False  # the model was renamed
        if not (self._plan_covers(old) or (is_dropped and old.hash in self._hashes)):
            return True
        same = self._main.get((old.model, old.train, old.hash)) if old.role == "main" else None
        # All of a set's rows give the same runs with `train_rows` and without.
        run.condition = same or old.replace(
            current=old.role == "main" and self._dropped_sizes.get(old.key) == old.hash
        )
        stored = self._folder.run(run.id)
        if stored.record() is not None:
            run.expected = []
        elif stored.progress() is None:
            # With --seeds, other commands may be doing the study's other seeds.
            return same is not None and not self._study.has_own_seeds
        return True

    def _plan_covers(self, condition: Condition) -> bool:
        """Whether the plan has this model on this training set.

        A change of `shots` to or from 0 adds or drops the training set, but still counts as an
        edit of the same condition.
        """
        if condition.train is None:
            return any(model == condition.model for model, _ in self._names)
        return not self._names.isdisjoint((condition.model, t) for t in (condition.train, None))


def _dropped_sizes(
    planned: Sequence[Condition], stored: Sequence[Condition]
) -> dict[ConditionKey, str]:
    """For each size that the plan lacks, find the hash of the condition with the planned recipe.

    Where the epochs are chosen for each size, `given_recipe` is what the sizes share.
    """
    sized, hashes = [condition for condition in planned if condition.train_rows], {}
    for recipe_hash in (attrgetter("recipe"), attrgetter("given_recipe")):  # the later one wins
        curves = {(_size_curve_key(c), recipe_hash(c)) for c in sized if recipe_hash(c)}
        for old in sorted(stored, key=lambda condition: condition.current):
            if old.role == "main" and (_size_curve_key(old), recipe_hash(old)) in curves:
                hashes[old.key] = old.hash
    planned_keys = {condition.key for condition in planned}
    return {key: digest for key, digest in hashes.items() if key not in planned_keys}


def _size_curve_key(condition: Condition) -> object:
    """Return a key that is equal for one model's conditions on samples of the same data."""
    chosen_on = condition.chosen and condition.validation
    return condition.model, condition.train, condition.sampled_from, chosen_on


def _announce_set_aside(folder: Folder, runs: Sequence[Run]) -> None:
    """Say why prompted runs are no longer current, since the user may have changed nothing."""
    for model, number in Counter(run.condition.model for run in runs).items():
        record = folder.run(next(run.id for run in runs if run.condition.model == model)).record()
        change = f"{model}'s prompts, settings or examples have changed"
        if record and record.templating:
            change = f"{model}'s templates, classes, descriptions or settings have changed"
        elif record and record.has_earlier_scoring:
            change = f"This release reads the answers of {model} by a corrected rule"
        elif record and record.prompting and is_earlier_default(record.prompting.forms[0]):
            change = (
                f"{model} had an earlier release's default prompts, and now has other `prompts`"
            )
        logger.info(
            f"{change}, so the tables no longer use {count(number, 'finished run')}. `seedwise "
            "scores --old` lists old runs."
        )


def enter_again(folder: Folder, plan: Plan) -> None:
    """List again the finished runs that another command removed while they were still waiting."""
    with folder.editing() as catalog:
        listed = {run.slot for run in catalog.runs}
        current = {(c.model, c.train, c.hash) for c in catalog.conditions if c.current}
        for run in (planned.run for planned in plan.runs):
            if run.slot not in listed and folder.run(run.id).record() is not None:
                run, facts = run.model_copy(), run.condition
                run.set_current((facts.model, facts.train, facts.hash) in current)
                catalog.runs.append(run)


def require_free_names(
    resolver: Resolver, catalog: Catalog, conditions: Sequence[PlannedCondition]
) -> None:
    """Raise if an import or a checkpoint has the name of one of these conditions."""
    names = {(condition.model, condition.facts.train) for condition in conditions}
    for stored in catalog.conditions:
        if not stored.is_planned and (stored.model, stored.train) in names:
            on = f" on {stored.train}" if stored.train else ""
            with resolver.error_context(f"models.{stored.model}"):
                raise SpecError(
                    f'the folder already has "{stored.model}"{on} from another tool. Rename the '
                    "model, or give another --out."
                )


def _training_info(train: PairSet, evaluated: list[PairSet], catalog: Catalog) -> TrainingInfo:
    earlier = catalog.training.get(train.name)
    overlap = earlier.overlap if earlier and earlier.fingerprint == train.fingerprint else {}
    for pairs in evaluated:
        if pairs.fingerprint not in overlap:
            overlap[pairs.fingerprint] = checks.overlap(train, pairs)
    return TrainingInfo(
        fingerprint=train.fingerprint,
        rows=len(train.rows),
        official_rows=train.official_rows,
        balance=checks.balance(train),
        duplicates=checks.duplicates(train),
        overlap=overlap,
        citation=train.citation,
        notes=list(train.notes),
        single=train.is_single,
    )


def _record_leaks(condition: TrainedCondition, info: TrainingInfo) -> None:
    """Record and warn of the evaluated rows that occur in the model's `extra_train`."""
    # Each fold of a joined set trains without the extra rows that would leak.
    for pairs in {p.on: p for p in condition.reported_sets if not p.is_cross_validated}.values():
        leaked = checks.overlap(condition.rows, pairs) - checks.overlap(condition.train, pairs)
        if leaked > 0:
            leak = ExtraRowsLeak(model=condition.model, on=pairs.on, rows=leaked, unit=pairs.unit)
            info.leaks.append(leak)
            logger.warning(leak.text)
