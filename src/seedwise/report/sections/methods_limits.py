"""The methods text's paragraphs on runs that went wrong, and on the results' other limits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from seedwise.report.context import Context
from seedwise.report.sections.methods_conditions import name_conditions, whole_list
from seedwise.results import health_caveats
from seedwise.results.caveats import Kind, gravest_first, merged
from seedwise.results.health import Fault, run_health
from seedwise.results.run_states import current_run_states
from seedwise.results.table import grouped
from seedwise.results.view import Group
from seedwise.store.catalog import Role, Run
from seedwise.store.set_info import SetInfo, TrainingInfo
from seedwise.wording import count, ranges

_LOST = {"diverged": "diverged", "failed": "stopped with an error"}  # by state
_FAULTS = {
    Fault.EXPLODED: "had an exploding training loss",
    Fault.COLLAPSED: "predicted almost only one class",
    Fault.BELOW_MAJORITY: "failed to beat the majority baseline",
    Fault.UNDERTRAINED: "remained undertrained",
}
_HELPER_RUNS: dict[Role, str] = {
    "trial": "the search",
    "varied": "the crossed seeds",
    "stage": "the first stage",
    "bias": "the bias model",
    "fold": "the folds",
}
# Other paragraphs state these, and the other cautions concern only the report.
_NOT_LIMITS = (
    *health_caveats.KINDS.values(),
    *(Kind.FAILED, Kind.TRAINED_ON_PART, Kind.SCORED_ON_PART, Kind.OTHER_CAUTION),
)


def failures_paragraph(study: Context) -> str:
    """Say which runs went wrong, and whether the results include them."""
    states = {row["run"]: row["state"] for row in current_run_states(study.view).records()}
    lost = [
        (group, _describe_runs(group, runs, words))
        for group in study.groups
        for state, words in _LOST.items()
        if (runs := [run for run in group.runs if states.get(run.id) == state])
    ]
    sentences = [*_state_once(study, lost), *_describe_lost_helpers(study, states)]
    if sentences:
        sentences.append("The results leave out these runs wherever they have no predictions.")
    sentences += _state_once(study, [p for g in study.groups for p in _describe_missing(study, g)])
    if weak := [
        (group, text) for group in study.groups if (text := _describe_faults(study, group))
    ]:
        sentences += [*_state_once(study, weak), "We kept such runs in the results."]
    return " ".join(sentences)


def _state_once(study: Context, clauses: Sequence[tuple[Group, str]]) -> Iterator[str]:
    for text, same in grouped(clauses, lambda pair: pair[1]).items():
        each = "in each condition " if len(same) > 1 and not text.startswith("every run") else ""
        yield f"For {name_conditions(study, (group for group, _ in same))}, {each}{text}."


def _describe_runs(group: Group, runs: Sequence[Run], words: str) -> str:
    """Write a clause such as "1 of 5 runs (seed 3) diverged"."""
    if len(runs) == len(group.runs):
        return f"{'every run' if len(runs) > 1 else 'the only run'} {words}"
    seeds = [run.seed for run in runs if run.seed is not None and run.factor is None]
    which = f" (seed{'s' * (len(seeds) > 1)} {ranges(seeds)})" if len(seeds) == len(runs) else ""
    return f"{len(runs)} of {len(group.runs)} runs{which} {words}"


def _describe_lost_helpers(study: Context, states: dict[str, str]) -> Iterator[str]:
    helpers = (run for run in study.runs if run.condition.role != "main")
    by_purpose = grouped(
        helpers, lambda r: (r.condition.model, r.condition.train, r.condition.role)
    )
    for (model, train, role), runs in by_purpose.items():
        for state, words in _LOST.items():
            if number := sum(states.get(run.id) == state for run in runs):
                name = model if len(study.trains) < 2 else f"{model} on {train}"
                total = count(len(runs), "run")
                yield f"In {_HELPER_RUNS[role]} of {name}, {number} of {total} {words}."


def _describe_missing(study: Context, group: Group) -> Iterator[tuple[Group, str]]:
    """Say how many runs the results rest on, unless that is all of them."""
    rows = [row for row in study.scores if study.group(row) is group]
    by_runs = grouped(rows, lambda row: row["seeds"])
    # An import lists only the runs that have results, and its own sentence counts them.
    if group.condition.is_imported or set(by_runs) == {len(group.runs)}:
        return
    if len(by_runs) > 1:
        parts = (
            f"{count(runs, 'run')} on {whole_list(row['on'] for row in same)}"
            for runs, same in by_runs.items()
        )
        yield group, f"the results are based on {whole_list(parts)}"
    elif rows:
        yield group, f"the results are based on {rows[0]['seeds']} of {len(group.runs)} runs"
    else:
        yield group, "there are no results"


def _describe_faults(study: Context, group: Group) -> str:
    """Describe each run that has predictions by its gravest fault. It is empty if none has one."""
    faults = {} if study.view.is_baseline(group) else run_health(study.view, group).faults
    return ", and ".join(
        _describe_runs(group, runs, words)
        for fault, words in _FAULTS.items()
        if (runs := [run for run in group.runs if faults.get(run.id, [])[:1] == [fault]])
    )


def limits_paragraph(study: Context) -> str:
    """State the study's other warnings and cautions, without their advice."""
    groups, sentences = {group.name: group for group in study.groups}, []
    infos: list[SetInfo | TrainingInfo] = [*study.catalog.sets, *study.catalog.training.values()]
    on_samples = {note.text for info in infos for note in info.notes if note.kind == "sample"}
    caveats = [
        caveat
        for caveat in gravest_first(study.caveats)
        if caveat.kind not in _NOT_LIMITS and dict(caveat.values).get("note") not in on_samples
    ]
    for same in grouped(caveats, lambda caveat: caveat.sentence).values():
        subjects = [caveat.subject for caveat in same if caveat.subject]
        if subjects and groups.keys() >= set(subjects):
            name = name_conditions(study, map(groups.__getitem__, subjects))
            statement = replace(same[0], subject=name).statement
            sentences.append(f"For {name},{statement.removeprefix(f'{name}:')}")
        elif subjects and same[0].kind is Kind.SET_NOTE:  # the note is a whole sentence
            name = whole_list(subject.replace("Training on", "training on") for subject in subjects)
            sentences.append(replace(same[0], subject=f"A note on {name}").statement)
        else:
            sentences += (caveat.statement for caveat in merged(same))
    return " ".join(["These results have limits.", *sentences]) if sentences else ""
