"""Finds what the planned runs lack, and has each backend check and prepare that work."""

import operator
from collections.abc import Iterable, Sequence

from seedwise.jobs.job import Job, JoinedSet
from seedwise.planning.backend import backend_for, by_backend
from seedwise.planning.conditions import Need, PlannedCondition, PlannedRun
from seedwise.planning.plan import Plan, every_condition
from seedwise.planning.resolver import Resolver
from seedwise.wording import count

_ORDINARY = ("main", "varied", "stage")
# The roles whose weights are kept, by `keep_weights`. A fold needs them only for a new stress test.
_KEPT_ROLES = {"all": (*_ORDINARY, "fold"), "best": _ORDINARY, "none": ()}


def find_needs(resolver: Resolver, plan: Plan) -> dict[str, Need]:
    """What each run lacks, by its id. A run without weights stops expecting further sets."""
    needs: dict[str, Need] = {}
    unscorable: set[str] = set()
    for planned in plan.runs:
        run, stored = planned.run, resolver.folder.run(planned.run.id)
        record, recipe = stored.record(), planned.condition.recipe
        is_trained = recipe.is_trained
        if record is not None and record.state == "diverged":
            continue
        scored = set() if record is None else backend_for(recipe).scored_sets(resolver, planned)
        lost = {joined.fingerprint for joined in _joined_sets(planned, is_possible=False)} - scored
        run.expected = [wanted for wanted in run.expected if wanted not in lost]
        missing = {p.fingerprint: p for p in planned.sets if p.fingerprint not in scored}
        fits_again = bool(missing) and not recipe.stores_weights
        if record and missing and is_trained and not (fits_again or stored.weights.is_dir()):
            run.expected = [wanted for wanted in run.expected if wanted not in missing]
            unscorable.add(run.id)
            missing = {}
        if record is None or missing or _can_join_more(planned, scored):
            need = needs.setdefault(run.id, Need(planned, trains=is_trained and record is None))
            need.sets |= missing
            need.trains |= fits_again
            need.joins += [planned] if planned.folds else []
            need.keeps_weights |= planned.condition.is_first_stage or record is not None
            need.keeps_weights |= run.condition.role in _KEPT_ROLES[resolver.spec.keep_weights]
    if unscorable:
        resolver.warn_once(
            f"{count(len(unscorable), 'run')} cannot be scored on further sets, since the weights "
            "were not kept. To train a run again, delete its folder, such as "
            f"{resolver.folder.run(min(unscorable)).path}. Or give a new --out, with keep_weights "
            '= "all", which also keeps the weights of folds.'
        )
    return needs


def _joined_sets(planned: PlannedRun, is_possible: bool = True) -> list[JoinedSet]:
    """List the run's joined sets whose parts every fold has or can score; or else the others."""
    sets = []
    for number, pairs in enumerate(planned.joined_sets):
        parts = [fold.condition.evaluate[number].fingerprint for fold in planned.folds]
        expected = (fold.run.expected for fold in planned.folds)
        if all(map(operator.contains, expected, parts)) == is_possible:
            folds = planned.run.condition.folds or len(parts)
            sets.append(JoinedSet(fingerprint=pairs.fingerprint, parts=parts, folds=folds))
    return sets


def _can_join_more(planned: PlannedRun, scored: set[str]) -> bool:
    return any(joined.fingerprint not in scored for joined in _joined_sets(planned))


def pending_conditions(
    resolver: Resolver, plan: Plan, needs: dict[str, Need]
) -> list[PlannedCondition]:
    """The conditions with work ahead, other than scoring weights that exist already."""
    pending = [
        planned.condition
        for planned in plan.runs
        if (need := needs.get(planned.run.id))
        and (need.trains or not planned.condition.recipe.is_trained)
        and planned.run.condition.role not in ("bias", "fold")
    ]
    return list(dict.fromkeys([*pending, *every_condition(resolver, list(plan.undecided))]))


def check_conditions(resolver: Resolver, conditions: Iterable[PlannedCondition]) -> None:
    """Raise if a backend finds that a condition, or its bias model, could not run."""
    for condition in conditions:
        with resolver.error_context(f"models.{condition.model}"):
            for checked in (*condition.bias[:1], condition):
                backend_for(checked.recipe).check(resolver, checked)


def warnings_for(
    resolver: Resolver, conditions: Sequence[PlannedCondition], is_dry_run: bool = False
) -> list[str]:
    groups = by_backend(conditions, lambda condition: condition.recipe).items()
    by_group = (backend.warnings(resolver, group, is_dry_run) for backend, group in groups)
    return list(dict.fromkeys(text for texts in by_group for text in texts))


def notes_for(conditions: Sequence[PlannedCondition]) -> list[str]:
    groups = by_backend(conditions, lambda condition: condition.recipe).items()
    return [text for backend, group in groups for text in backend.notes(group)]


def make_jobs(resolver: Resolver, needs: Sequence[Need]) -> list[Job]:
    groups = by_backend(needs, lambda need: need.condition.recipe).items()
    jobs = {job.run: job for backend, group in groups for job in backend.prepare(resolver, group)}

    def job_of(planned: PlannedRun) -> Job:
        """Return a prerequisite's job, which has nothing to do if that run is finished."""
        return jobs.get(planned.run.id) or Need(planned, trains=False).job()

    for need in (need for need in needs if need.trains):
        job, planned = jobs[need.planned.run.id], need.planned
        job.parent = job_of(planned.parent) if planned.parent else None
        job.bias = [job_of(fold) for fold in planned.bias]
        job.same_model = job_of(planned.same_model) if planned.same_model else None
    for planned in (planned for need in needs for planned in need.joins):
        job = jobs[planned.run.id]
        job.folds = [job_of(fold) for fold in planned.folds]
        job.joined += [joined for joined in _joined_sets(planned) if joined not in job.joined]
        job.fold_of_row = list(planned.condition.fold_of_row)
    return list(jobs.values())
