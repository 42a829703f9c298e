"""What a model costs to train, to ship, and for a new row. An unknown cost gets a reason."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, median

import numpy as np

from seedwise.results.health import run_health
from seedwise.results.table import grouped
from seedwise.results.view import Result
from seedwise.store.catalog import Run
from seedwise.store.timings import ENDPOINT, TimeSpent, Timing
from seedwise.wording import count, listing

# torch's runs add the processor's instruction set to its name. Other runs cannot.
_INSTRUCTION_SET = re.compile(r" \((DEFAULT|NO AVX|AVX\w+|SVE\d*|VSX|Z VECTOR)\)$")


@dataclass(frozen=True)
class MeasuredTime:
    """The median time of a model's runs, on the hardware that most of them used."""

    value: float
    quartiles: tuple[float, float]
    thread_time: float  # `value` times the threads. One thread would take no longer than this
    seconds: float  # that one measurement took
    hardware: str  # times can be compared only if this is the same
    description: str  # all the hardware that was used, with its threads
    is_shared: bool  # whether other runs took turns on the GPU

    @property
    def is_endpoint(self) -> bool:
        return self.hardware == ENDPOINT


@dataclass
class ModelCosts:
    """One model's costs on one set. None stands for unknown, and `notes` says why."""

    train_seconds: float | None = None
    train_hardware: str | None = None
    row_time: MeasuredTime | None = None  # in milliseconds
    size_mb: float | None = None
    price_per_1000: float | None = None
    notes: list[str] = field(default_factory=list)


def costs_of(results: Sequence[Result]) -> list[ModelCosts]:
    """Return the costs of each result. A result must have all of its group's scored runs."""
    names = _HardwareNames(results)
    return [_model_costs(result, names) for result in results]


class _HardwareNames:
    """Gives a processor one name, unless the results show that the name stands for several."""

    def __init__(self, results: Sequence[Result]) -> None:
        timings = [facts.timing for result in results for facts in result.facts]
        timings += [_training_time(result, run) for result in results for run in result.runs]
        names = {part.hardware for timing in timings if timing for part in timing.parts}
        variants = grouped(filter(_INSTRUCTION_SET.search, names), _plain_name)
        self._ambiguous = {name for name, full_names in variants.items() if len(full_names) > 1}

    def of_part(self, part: TimeSpent) -> str:
        plain = _plain_name(part.hardware)
        name = part.hardware if plain in self._ambiguous else plain
        return f"{name} GPU" if part.device == "mps" else name

    def for_comparing(self, timing: Timing) -> str:
        """Name the hardware. Work on a GPU always includes a little on the processor."""
        on_gpu = [part for part in timing.parts if part.device != "cpu"]
        is_mostly_gpu = 2 * sum(part.seconds for part in on_gpu) > timing.seconds
        return " + ".join(sorted({*map(self.of_part, on_gpu if is_mostly_gpu else timing.parts)}))

    def describe(self, parts: Sequence[TimeSpent]) -> str:
        phrases = []
        for name, same in sorted(grouped(parts, self.of_part).items()):
            least, most = (pick(part.threads for part in same) for pick in (min, max))
            start = f"{least} to " if least < most else ""
            suffixes = {
                "cpu": f", {start}{count(most, 'thread')}",
                ENDPOINT: f", {start}{count(most, 'request')} at once",
            }
            phrases.append(name + suffixes.get(same[0].device, ""))
        return " + ".join(phrases)


def _plain_name(hardware: str) -> str:
    return _INSTRUCTION_SET.sub("", hardware)


def _model_costs(result: Result, names: _HardwareNames) -> ModelCosts:
    costs, condition = ModelCosts(), result.group.condition
    if condition.is_imported:
        costs.notes.append("Imported predictions have no costs.")
    elif result.runs:
        _add_training_time(costs, result, names)
        _add_row_time(costs, result, names)
        _add_size(costs, result)
        if result.endpoint_usage:
            _add_price(costs, result)
    return costs


def _unrecorded(result: Result) -> str:
    advice = "Run the study with a new --out to measure them."
    if result.endpoint_usage:  # the replies would be paid for again
        advice = ""
    elif result.group.condition.origin == "checkpoint":
        advice = "Evaluate or export the model again in a new folder to measure them."
    return f"An earlier release did not record all costs. {advice}".rstrip()


def _typical_time(
    timings: Sequence[Timing], names: _HardwareNames, notes: list[str]
) -> MeasuredTime:
    """Summarise some runs' timings: as milliseconds a row if they have rows, or else as seconds."""
    by_hardware = grouped(timings, names.for_comparing)
    hardware = min(by_hardware, key=lambda name: (-len(by_hardware[name]), name))
    if len(by_hardware) > 1:
        notes.append(
            "The runs used different hardware. Each time is from the hardware that most runs used."
        )
    kept = by_hardware[hardware]
    units = np.array([1000 / timing.rows if timing.rows else 1 for timing in kept])
    seconds = np.array([timing.seconds for timing in kept])
    thread_seconds = [
        sum(p.seconds * (p.threads if p.device == "cpu" else 1) for p in t.parts) for t in kept
    ]
    low, value, high = np.quantile(units * seconds, [0.25, 0.5, 0.75]).tolist()
    parts = [part for timing in kept for part in timing.parts]
    return MeasuredTime(
        value,
        (low, high),
        float(np.median(units * thread_seconds)),
        float(np.median(seconds)),
        hardware,
        names.describe(parts),
        any(part.is_shared for part in parts),
    )


def _training_time(result: Result, run: Run) -> Timing | None:
    """Return the time of the run's training. An export has that of the run that it came from."""
    view, source = result.view, run.condition.derived_from
    if source and source.kind == "onnx":
        same_condition = (g for g in view.groups() if g.condition.hash == source.condition)
        run = next((r for g in same_condition for r in g.runs if r.seed == source.seed), run)
    record = view.record(run)
    return record.training_time if record else None


def _add_training_time(costs: ModelCosts, result: Result, names: _HardwareNames) -> None:
    condition, notes = result.group.condition, costs.notes
    timings = [timing for run in result.runs if (timing := _training_time(result, run))]
    if condition.origin == "prompted" or (timings and not timings[0].parts):
        costs.train_seconds = 0.0
        return
    if not timings:
        notes.append(_why_no_training_time(result))
        return
    time = _typical_time(timings, names, notes)
    costs.train_seconds, costs.train_hardware = time.value, time.description
    recipe = run_health(result.view, result.group).recipe
    if time.is_shared:
        notes.append(
            "The runs shared a GPU, so the training time per run is only a rough estimate. To time "
            "new runs separately, set `side_by_side = 1` under [compute]."
        )
    if result.group.is_zero_shot:
        notes.append("The model is not trained. Its training time is for embedding the classes.")
    if condition.derived_from:
        notes.append(f"The training time is that of {condition.derived_from.model}.")
    stages = (
        {"the first stage": recipe.first_stage, "the bias model": recipe.bias_model}
        if recipe
        else {}
    )
    if earlier := [name for name, is_used in stages.items() if is_used]:
        notes.append(f"The training time includes {listing(earlier)}.")
    if condition.trial is not None:
        notes.append("The training time leaves out the search's trials.")


def _why_no_training_time(result: Result) -> str:
    condition, record = result.group.condition, result.view.record(result.runs[0])
    if condition.origin == "checkpoint":
        return "The study has no training time for this checkpoint."
    if condition.folds and record and is_users_function(result) and not record.seconds:
        return "Only the folds' models were trained, so there is no training time."
    return _unrecorded(result)


def _add_row_time(costs: ModelCosts, result: Result, names: _HardwareNames) -> None:
    recorded = [facts.timing for facts in result.facts if facts.timing]
    if timings := [timing for timing in recorded if timing.rows]:
        costs.row_time = _typical_time(timings, names, costs.notes)
    elif recorded:
        costs.notes.append(
            "No reply was timed: the set has no more rows than `concurrency`, or an earlier "
            "release stored the replies."
        )
    else:
        costs.notes.append(_unrecorded(result))
    record = result.view.record(result.runs[0])
    if timings and record and record.export:
        costs.notes.append("An ONNX file is timed on one row at a time, and not in batches.")


def is_users_function(result: Result) -> bool:
    """Return whether the model is of the kind `python`, whose workings are unknown."""
    record = result.view.record(result.runs[0])
    return bool(record and record.architecture and not record.architecture.stores_weights)


def _add_size(costs: ModelCosts, result: Result) -> None:
    if sizes := [facts.model_bytes for facts in result.facts if facts.model_bytes]:
        costs.size_mb = median(sizes) / 1e6
    elif is_users_function(result):
        costs.notes.append(
            "A `python` model stores no files, so its size is unknown. Its times include whatever "
            "its functions load."
        )
    elif result.endpoint_usage:
        costs.notes.append(
            "An endpoint has no files to ship. Its time depends on `concurrency`, the network and "
            "the server's load, and is not compared with other times."
        )
    else:
        costs.notes.append(_unrecorded(result))


def _add_price(costs: ModelCosts, result: Result) -> None:
    """Price a thousand requests with one prompt. With several prompts, take their mean."""
    if (price := result.group.condition.price) is None:
        costs.notes.append(
            "The endpoint has no `price`. Add one and run the study again; no request is repeated."
        )
        return
    by_run = []
    for usage in result.endpoint_usage:
        if not usage.prompt_tokens or usage.completion_tokens is None:
            costs.notes.append("Some replies came without token counts, so there is no price.")
            return
        # An earlier release did not count its requests, of which each distinct row has one.
        requests = usage.requests or len(np.unique(result.view.hashes(result.info)))
        by_run.append(price.of_tokens(usage.prompt_tokens, usage.completion_tokens) / requests)
    costs.price_per_1000 = 1000 * fmean(by_run)
