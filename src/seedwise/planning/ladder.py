"""From a study's `[settle]` table to the ladder that its folder keeps."""

from collections.abc import Sequence

from seedwise.data.pairs import PairSet
from seedwise.errors import SpecError, unknown
from seedwise.planning.conditions import PlannedCondition, Resolver
from seedwise.planning.plan import wanted
from seedwise.store.catalog import Catalog
from seedwise.store.designs import Arm, PlannedComparison, SequentialDesign
from seedwise.store.folder import Folder
from seedwise.wording import listing


def ladder_of(
    resolver: Resolver, conditions: Sequence[PlannedCondition]
) -> SequentialDesign | None:
    """None without a `[settle]`, or if flags have cut out one of its models."""
    spec = resolver.study.spec
    if spec.settle is None or not set(spec.settle.models) <= set(spec.models):
        return None
    with resolver.error_context("settle.compare"):
        of_a, of_b = (_side(resolver, conditions, name) for name in spec.settle.compare)
        every = [(a, b) for a in of_a for b in of_b if a is not b]
        if not every:
            raise SpecError("both sides are the same runs. Name two models, or MODEL@TRAIN twice.")
    pairs = [(a, b) for a, b in every if a.train.name == b.train.name] or every

    def contender(condition: PlannedCondition) -> Arm:
        model = condition.model
        return Arm(model=model, train=condition.train.name, seeds=spec.seeds_of(model))

    with resolver.error_context("settle.on"):
        named = [resolver.sets_of(ref)[-1].on for ref in spec.settle.on]
        rows = [
            PlannedComparison(a=contender(a), b=contender(b), on=on, fingerprint=scored.fingerprint)
            for a, b in pairs
            for on, scored in _scored(a, bool(named)).items()
            if on in _scored(b, bool(named)) and (on in named or not named)
        ]
        lacking = [on for on in named if on not in {row.on for row in rows}]
        if lacking or not rows:
            raise SpecError(
                f"{listing(spec.settle.compare)} are not both scored on labelled rows of "
                f"{listing(lacking, 'or') if lacking else 'any set'}. Put the set under `evaluate`."
            )
    return SequentialDesign(rows=rows, metric=spec.chosen_metric.key, margin=spec.settle.margin)


def _side(
    resolver: Resolver, conditions: Sequence[PlannedCondition], name: str
) -> list[PlannedCondition]:
    """A condition for each training set that MODEL or MODEL@TRAIN means. Any trial's will do."""
    model, _, train = name.partition("@")
    trains = [resolver.library.name_of(ref) for own, ref in wanted(resolver) if own == model]
    if train:
        if (train := resolver.library.name_of(train)) not in trains:
            raise unknown("training set", train, trains)
        trains = [train]
    found = {c.train.name: c for c in conditions if c.model == model and c.train.name in trains}
    return list(found.values())


def _scored(condition: PlannedCondition, is_named: bool) -> dict[str, PairSet]:
    """A stress test or the validation split counts only where `on` names the sets."""
    sets = [
        condition.held_out,
        *(each for each in condition.evaluate if is_named or not each.stress),
    ]
    sets += [condition.validation] if is_named else []
    return {pairs.on: pairs for pairs in sets if pairs and pairs.labelled}


def stored(catalog: Catalog, ladder: SequentialDesign) -> SequentialDesign | None:
    """The folder's record of this very ladder."""
    return next((each for each in catalog.designs if each.terms == ladder.terms), None)


def enter(folder: Folder, resolver: Resolver, ladder: SequentialDesign | None) -> None:
    """Any other ladder between this study's models goes, as it no longer sets their seeds."""
    models = set(resolver.study.spec.models)
    with folder.editing() as catalog:
        if ladder is not None:
            ladder = stored(catalog, ladder) or _with_seen(folder, catalog, ladder)
        others = [each for each in catalog.designs if not each.models <= models]
        catalog.designs = [*others, ladder] if ladder else others


def _with_seen(folder: Folder, catalog: Catalog, ladder: SequentialDesign) -> SequentialDesign:
    sets = {row.fingerprint for row in ladder.rows}
    own = (
        e.id
        for e in catalog.runs
        if e.condition.role == "main" and e.condition.model in ladder.models
    )
    return ladder.model_copy(update={"seen": [r for r in own if folder.run(r).evaluated() & sets]})
