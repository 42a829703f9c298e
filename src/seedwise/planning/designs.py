"""From a study's `[settle]` table to the sequential design that its folder keeps."""

import shlex
from collections.abc import Sequence

from seedwise.data.pairs import PairSet
from seedwise.errors import SpecError, unknown
from seedwise.keys import ConditionKey
from seedwise.planning.conditions import PlannedCondition
from seedwise.planning.resolver import Resolver
from seedwise.planning.validation_scores import require_groups
from seedwise.store.catalog import Catalog, Streams
from seedwise.store.designs import Arm, PlannedComparison, SequentialDesign
from seedwise.store.folder import Folder
from seedwise.wording import listing


def plan_design(
    resolver: Resolver, conditions: Sequence[PlannedCondition]
) -> SequentialDesign | None:
    """The study's design. None without a `[settle]`, or if flags have cut out one of its models."""
    spec = resolver.spec
    if spec.settle is None or not set(spec.settle.models) <= set(spec.models):
        return None
    with resolver.error_context("settle.compare"):
        side_a, side_b = (
            _conditions_of_arm(resolver, conditions, name) for name in spec.settle.compare
        )
        all_pairs = [(a, b) for a in side_a for b in side_b if a is not b]
        if not all_pairs:
            raise SpecError("both sides are the same runs. Name two models, or MODEL@TRAIN twice.")
    matched = [(a, b) for a, b in all_pairs if a.facts.train == b.facts.train] or all_pairs

    def arm(condition: PlannedCondition) -> Arm:
        facts = condition.facts
        is_fixed = facts.fixed or (facts.has_prompts and facts.train is None)
        seeds = [] if is_fixed else spec.seeds_of(facts.model)
        return Arm(model=facts.model, train=facts.train, seeds=seeds)

    with resolver.error_context("settle.on"):
        metric, named_sets = (
            spec.chosen_metric,
            [resolver.sets_named(r)[-1] for r in spec.settle.on],
        )
        named = [pairs.on for pairs in named_sets]
        for pairs in named_sets:
            require_groups(metric, [pairs], "the models are compared")
        rows = [
            PlannedComparison(a=arm(a), b=arm(b), on=on, fingerprint=pairs.fingerprint)
            for a, b in matched
            for on, pairs in _deciding_sets(a, named).items()
            if on in _deciding_sets(b, named) and (pairs.group or not metric.needs_groups)
        ]
        lacking = [on for on in named if on not in {row.on for row in rows}]
        if lacking or not rows:
            with_groups = " with groups" if metric.needs_groups else ""
            sets = listing(lacking, "or") if lacking else f"any set{with_groups}"
            raise SpecError(
                f"{listing(spec.settle.compare)} are not both scored on labelled rows of "
                f"{sets}. Put the set under `evaluate`."
            )
    with resolver.error_context("settle"):
        _require_seeds_to_add(rows, str(resolver.folder.path))
        for condition in (*side_a, *side_b):
            _require_enough_prompts(condition)
    return SequentialDesign(rows=rows, metric=metric.key, margin=spec.settle.margin)


def _require_seeds_to_add(rows: Sequence[PlannedComparison], folder: str) -> None:
    """Raise unless every comparison has an arm that adds seeds, and all such arms add as many."""
    for row in (row for row in rows if not row.seeded_arms):
        command = shlex.join(["seedwise", "compare", folder, str(row.a.key), str(row.b.key)])
        raise SpecError(
            f"neither {row.a.key} nor {row.b.key} depends on a seed, so there are no seeds to add. "
            f"Remove [settle], run the study, and then use `{command}`."
        )
    arms = [arm for row in rows for arm in row.seeded_arms]
    if len(counts := {len(arm.seeds) for arm in arms}) > 1:
        models = listing(dict.fromkeys(arm.model for arm in arms))
        raise SpecError(f"{models} need the same number of `seeds`.")
    if counts == {1}:
        raise SpecError(
            "one seed is too few for a verdict. Set `seeds` to the largest number that you would "
            "train, such as 30."
        )


def _require_enough_prompts(condition: PlannedCondition) -> None:
    """Refuse two prompts or templates. Two that happen to agree give too many false verdicts."""
    facts, streams = condition.facts, Streams(head=0, order=0, dropout=0)
    if facts.has_prompts and len(condition.runs(facts, None, streams)) == 2:
        raise SpecError(
            f"two {facts.prompt_noun}s are too few to show how scores vary with the wording, so a "
            f"verdict on {facts.model} would be false too often. Give the model three or more "
            f"`{facts.prompt_noun}s`, or only one for a verdict on that wording alone."
        )


def _conditions_of_arm(
    resolver: Resolver, conditions: Sequence[PlannedCondition], name: str
) -> list[PlannedCondition]:
    """A condition for each training set that MODEL or MODEL@TRAIN means. Any trial's will do."""
    model = ConditionKey.parse(name).model
    refs = resolver.spec.train_of(model)
    trains = [resolver.library.name_of(ref) for ref in refs]
    if untrained := [c for c in conditions if c.model == model and c.facts.train is None]:
        if name != model:
            raise SpecError(f'{model} has no training set. Write "{model}" in place of "{name}".')
        return untrained
    key = ConditionKey.parse(name, [ConditionKey(model, train) for train in (*refs, *trains)])
    if key.train_rows or key.recipe:
        raise SpecError(f'"{name}" names a size or a recipe. Give MODEL or MODEL@TRAIN.')
    if key.train:
        if (train := resolver.library.name_of(key.train)) not in trains:
            raise unknown("training set", train, trains)
        trains = [train]
    named = (c for c in conditions if c.model == model and c.facts.train in trains)
    return list({condition.facts.train: condition for condition in named}.values())


def _deciding_sets(condition: PlannedCondition, named: Sequence[str]) -> dict[str, PairSet]:
    """Return the labelled sets on which the comparison is decided, by name.

    A stress test or the validation split counts only if it is `named`.
    """
    sets = [pairs for pairs in condition.reported_sets if named or not pairs.stress]
    sets += [condition.validation_split] if named and condition.validation_split else []
    return {p.on: p for p in sets if p.labelled and (p.on in named or not named)}


def stored_design(catalog: Catalog, design: SequentialDesign) -> SequentialDesign | None:
    """Return the catalog's design that plans the same test as `design`, if there is one."""
    return next((stored for stored in catalog.designs if stored.terms == design.terms), None)


def enter_design(resolver: Resolver, design: SequentialDesign | None) -> None:
    """Store the design in place of any other between this study's models."""
    models = set(resolver.spec.models)
    with resolver.folder.editing() as catalog:
        if design is not None:
            design = stored_design(catalog, design) or _with_seen_runs(
                resolver.folder, catalog, design
            )
        others = [stored for stored in catalog.designs if not stored.models <= models]
        catalog.designs = [*others, design] if design else others


def _with_seen_runs(folder: Folder, catalog: Catalog, design: SequentialDesign) -> SequentialDesign:
    """The design with a list of its models' runs that have been scored already."""
    sets = {row.fingerprint for row in design.rows}
    runs = [run for run in catalog.runs if run.condition.model in design.models]
    seen = [
        r.id for r in runs if r.condition.role == "main" and folder.run(r.id).evaluated() & sets
    ]
    return design.model_copy(update={"seen": seen})
