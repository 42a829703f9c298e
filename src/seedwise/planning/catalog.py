"""Enters a plan in the study folder's catalog, and sets aside what it replaces."""

import logging
from collections import Counter
from collections.abc import Sequence

from seedwise.data import checks
from seedwise.data.formats.read import paths_of
from seedwise.data.pairs import PairSet
from seedwise.errors import SpecError
from seedwise.planning.conditions import PlannedCondition, Resolver
from seedwise.planning.plan import Plan
from seedwise.planning.prompted import PromptedCondition
from seedwise.spec.earlier_prompts import EARLIER_NLI_PROMPTS
from seedwise.spec.prompts import Prompt
from seedwise.store import reading_options, training_text
from seedwise.store.catalog import PREPARING, Catalog, Run
from seedwise.store.folder import Folder
from seedwise.store.reading_options import ReadingOptions
from seedwise.store.set_info import TrainingInfo
from seedwise.wording import count

logger = logging.getLogger(__name__)
_PLANNED = ("trained", "prompted")  # the origins of what a study file asks for


def enter_sets(
    folder: Folder,
    resolver: Resolver,
    conditions: list[PlannedCondition],
    prompted: Sequence[PromptedCondition] = (),
) -> None:
    study = resolver.study
    sets: dict[str, tuple[PairSet, bool]] = {}
    for condition in conditions:
        for pairs in filter(None, (condition.held_out, *condition.evaluate)):
            sets[pairs.on] = pairs, True
    sets |= {pairs.on: (pairs, True) for condition in prompted for pairs in condition.sets}
    for validation in filter(None, (condition.validation for condition in conditions)):
        sets.setdefault(validation.on, (validation, False))
    with folder.editing() as catalog:
        require_free_names(catalog, [*conditions, *prompted], study.where)
        catalog.title, catalog.metric = study.spec.title or study.name, study.spec.metric
        catalog.positive = study.spec.positive
        for pairs, listed in sets.values():
            folder.add_set(catalog, pairs, listed)
        reading_options.remember(folder, _reading_options(resolver))
        evaluated = [pairs for pairs, _ in sets.values()]
        for train in {condition.train.name: condition.whole for condition in conditions}.values():
            catalog.training[train.name] = _described(train, evaluated, catalog)
        trained_on = [pairs for c in conditions for s in c.stages() for pairs in (s.whole, s.rows)]
        for pairs in {pairs.fingerprint: pairs for pairs in trained_on}.values():
            folder.add_training_rows(pairs)
        for pairs in {c.rows.fingerprint: c.rows for c in conditions if c.recipe.dynamics}.values():
            if training_text.add(folder, pairs):
                logger.info(f"As `dynamics` is on, {folder.path} holds the text of {pairs.on}.")
        for condition in {id(c.rows): c for c in conditions if c.recipe.extra_train}.values():
            _note_leaks(condition, catalog.training[condition.train.name])


def _reading_options(resolver: Resolver) -> dict[str, ReadingOptions]:
    """Of the user's own sets that the study trains or evaluates on."""
    spec, found = resolver.study.spec, {}
    trains = [ref for model in spec.models for ref in spec.train_of(model)]
    for ref in dict.fromkeys([*trains, *spec.evaluate]):
        named = resolver.library.find(resolver.without_stress(ref)[0])[0]
        if named.builtin is None:
            sources = [named.spec.file] if named.spec.file is not None else []
            sources += named.spec.sources().values()
            paths = [path for source in sources for path in paths_of(source, resolver.study.base)]
            found[named.name] = ReadingOptions.of(named.spec, paths)
    return found


def enter_runs(folder: Folder, resolver: Resolver, plan: Plan) -> None:
    """The current recipe's finished seeds and sizes stay in the tables if the file drops them."""
    entries, names = [run.entry for run in plan.every], list(resolver.study.spec.models)
    if plan.prompted:  # tables take their order of models from here
        entries.sort(key=lambda entry: names.index(entry.condition.model))
    planned = {entry.slot: entry for entry in entries}
    pairs = {
        (e.condition.model, e.condition.train)
        for e in planned.values()
        if e.condition.role not in PREPARING
    }
    pairs |= {(model, resolver.library.name_of(train)) for model, train in plan.undecided}
    latest = {
        (e.condition.model, e.condition.train, e.condition.hash): e
        for e in planned.values()
        if e.condition.role == "main"
    }
    curves = {_curve(e) for e in latest.values() if e.condition.train_rows}
    runs, models = {entry.id for entry in planned.values()}, resolver.study.all_models
    conditions = {
        entry.condition.hash for entry in planned.values() if entry.condition.role == "main"
    }

    def stays(entry: Run) -> bool:
        if entry.condition.origin not in _PLANNED:
            return True
        # A prompted model that was edited too stays whole, and not as the prompts that it lost.
        is_same = entry.condition.origin == "trained" or entry.condition.hash in conditions
        if entry.condition.model not in models and entry.id in runs and is_same:
            return False  # the model was renamed
        # Setting `shots` to or from 0 is an edit too, though it changes the training set.
        is_ours = (entry.condition.model, entry.condition.train) in pairs or (
            entry.condition.model,
            None,
        ) in pairs
        is_ours |= entry.condition.train is None and any(
            model == entry.condition.model for model, _ in pairs
        )
        if not is_ours and not (
            entry.condition.model not in models and entry.condition.hash in conditions
        ):
            return True
        run = folder.run(entry.id)
        like = (
            latest.get((entry.condition.model, entry.condition.train, entry.condition.hash))
            if entry.condition.role == "main"
            else None
        )
        if run.record() is None and run.progress() is None:
            # With --seeds, other commands may be doing the study's other seeds.
            entry.condition = like.condition if like else entry.condition
            return like is not None and not resolver.study.has_own_seeds
        if like is not None:  # all of a set's rows are the same runs with `train_rows` and without
            entry.condition = like.condition
        else:
            entry.set_current(entry.condition.role == "main" and _curve(entry) in curves)
        if run.record() is not None:
            entry.expected = []
        return True

    with folder.editing() as catalog:
        earlier = {entry.slot: entry for entry in catalog.runs}
        counted = [
            e for e in catalog.runs if e.condition.origin == "prompted" and e.condition.current
        ]
        kept = {k: planned.get(k, e) for k, e in earlier.items() if k in planned or stays(e)}
        catalog.runs = list((kept | planned).values())
    _announce_set_aside(
        folder, [e for e in counted if not e.condition.current and e.id not in runs]
    )


def _announce_set_aside(folder: Folder, entries: Sequence[Run]) -> None:
    for model, number in Counter(entry.condition.model for entry in entries).items():
        record = folder.run(next(e.id for e in entries if e.condition.model == model)).record()
        change = f"{model}'s prompts, settings or examples have changed"
        if record and record.has_earlier_scoring:
            change = f"This release reads the answers of {model} by a corrected rule"
        elif record and record.prompting and _is_earlier_default(record.prompting.forms[0]):
            change = (
                f"{model} had an earlier release's default prompts, and now has other `prompts`"
            )
        logger.info(
            f"{change}, which sets aside {count(number, 'finished run')}. "
            "See `seedwise scores --old`."
        )


def _is_earlier_default(form: Prompt) -> bool:
    return any(form in forms for forms in EARLIER_NLI_PROMPTS)


def _curve(entry: Run) -> object:
    """Equal for the runs that differ only in their seeds and sizes."""
    chosen_on = entry.condition.chosen and entry.condition.validation
    return (
        entry.condition.model,
        entry.condition.train,
        entry.condition.recipe,
        entry.condition.sampled_from,
        chosen_on,
    )


def enter_again(folder: Folder, plan: Plan) -> None:
    """Name the runs that another command struck out while they were still waiting here."""
    with folder.editing() as catalog:
        known = {entry.slot for entry in catalog.runs}
        current = {
            (e.condition.model, e.condition.train, e.condition.hash)
            for e in catalog.runs
            if e.condition.current
        }
        catalog.runs += [
            e.model_copy(
                update={
                    "condition": e.condition.replace(
                        current=(e.condition.model, e.condition.train, e.condition.hash) in current
                    )
                }
            )
            for e in (planned.entry for planned in plan.every)
            if e.slot not in known and folder.run(e.id).record() is not None
        ]


def require_free_names(
    catalog: Catalog, conditions: Sequence[PlannedCondition | PromptedCondition], where: str
) -> None:
    ours = {(each.model, each.train.name if each.train else None) for each in conditions}
    for entry in catalog.runs:
        if (
            entry.condition.origin not in _PLANNED
            and (entry.condition.model, entry.condition.train) in ours
        ):
            on = f" on {entry.condition.train}" if entry.condition.train else ""
            raise SpecError(
                f'{where}, models.{entry.condition.model}: the folder already has "{entry.condition.model}"{on} '
                "from another tool. Rename the model, or give another --out."
            )


def _described(train: PairSet, evaluated: list[PairSet], catalog: Catalog) -> TrainingInfo:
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


def _note_leaks(condition: PlannedCondition, info: TrainingInfo) -> None:
    scored = filter(None, (condition.held_out, *condition.evaluate))
    for pairs in {each.on: each for each in scored}.values():
        leaked = checks.overlap(condition.rows, pairs) - checks.overlap(condition.train, pairs)
        if leaked > 0:
            rows = f"{leaked:,} {pairs.unit}s of {pairs.on}"
            note = f"{rows} occur in {condition.model}'s extra_train rows."
            info.notes.append(note)
            logger.warning(note)
