"""Fits a `python` model and stores its predictions, all of which come from one fit.

Every set is predicted before the run is committed. A run that later lacks a set is fitted again,
and then predicts its stored sets too. If any answer differs, the new predictions replace them all.
"""

import gc
import sys
from collections.abc import Iterator
from functools import cached_property

from threadpoolctl import threadpool_limits

from seedwise import processes
from seedwise.backends.python.fitting import fit_and_predict
from seedwise.backends.python.inputs import REPORT_FILE, FitReport, FitRequest
from seedwise.backends.python.process import UserProcess, visible_cards
from seedwise.errors import UserCodeError
from seedwise.jobs import resources
from seedwise.jobs.job import Job, PreparedSet
from seedwise.jobs.runner import Runner, Steps, WorkerContext, now, versions
from seedwise.processor import processor_name
from seedwise.store import files
from seedwise.store.records import Machine, Progress, RunRecord
from seedwise.store.run_folder import Predictions, RunFolder
from seedwise.wording import count

_POLL_SECONDS = 0.02
_SCRATCH = f".fit.00000000{files.PARTIAL}"  # named so that it is cleaned up after a kill


class PythonRunner(Runner):
    def __init__(self, job: Job, context: WorkerContext) -> None:
        super().__init__(job, context)
        self._threads = resources.threads_for(job, context.compute)
        self._predictions: dict[str, Predictions] = {}  # of this job's fit, by fingerprint
        self._notes: list[str] = []

    @cached_property
    def _request(self) -> FitRequest:
        return FitRequest.model_validate(self.job.inputs)

    def set_up(self) -> None:
        """Delete the predictions that changed columns or newly fitted folds have outdated."""
        stored = self.run.evaluated()
        outdated = [
            rows.fingerprint
            for rows in (self._request.sets if self.job.trains else ())
            if rows.fingerprint in stored
            and self.run.predictions(rows.fingerprint).facts.columns_hash != rows.columns_hash
        ]
        joined = (joined for joined in self.job.joined if joined.fingerprint in stored)
        if any(not self._stored(j.fingerprint).agree_with(self._join(j)) for j in joined):
            outdated += [name for name in stored if self.run.predictions(name).facts.folds]
        for fingerprint in outdated:
            files.remove(self.run.predictions_file(fingerprint))

    def closing_notes(self) -> list[str]:
        return self._notes

    def fit(self, record: RunRecord) -> Iterator[None]:
        if self._request.sets:
            yield from self._fit_and_predict(record)
            return
        self._notes.append(
            "No evaluated set needs a model that is fitted on all rows, so `fit` was not called "
            "for this run."
        )
        if self.job.folds and (fold := self.context.folder.run(self.job.folds[0].run).record()):
            record.machines, record.versions = fold.machines, fold.versions

    def predict(self, prepared: PreparedSet) -> Steps[Predictions]:
        if not self._predictions:
            yield from self._fit_again()
        return self._predictions[prepared.fingerprint]

    def _stored(self, fingerprint: str) -> Predictions:
        return self.run.predictions(fingerprint, probabilities=True)

    def _fit_again(self) -> Iterator[None]:
        """Fit a committed run. Keep its stored predictions only if the new fit repeats them."""
        self.report(Progress(doing="training", step=0, steps=0))
        record = self.job.record.model_copy(update={"steps": 0})
        yield from self._fit_and_predict(record)
        fitted = self._predictions
        own = [name for name in self.run.evaluated() if not self.run.predictions(name).facts.folds]
        compared = [name for name in own if name in fitted]
        if compared and all(self._stored(name).agree_with(fitted[name]) for name in compared):
            self._notes.append("The model was fitted again, and repeated its stored predictions.")
            missing = fitted.keys() - own
        else:
            # Delete first, so that a kill at any point leaves the predictions of only one fit.
            for fingerprint in own:
                files.remove(self.run.predictions_file(fingerprint))
            self.run.commit(record.model_copy(update={"finished": now()}))
            missing = set(fitted)
            if compared:
                self._notes.append(
                    "The model was fitted again and gave other answers, which replace its stored "
                    f"predictions on {count(len(compared), 'set')}. To keep scores from changing, "
                    "make `seed` decide all of your function's randomness."
                )
        for fingerprint in missing:
            self.run.write_predictions(fingerprint, fitted[fingerprint])

    def _fit_and_predict(self, record: RunRecord) -> Iterator[None]:
        """Call the user's functions, keep their predictions, and fill in the record."""
        request, results = self._request, RunFolder(self.run.path.resolve() / _SCRATCH)
        try:
            if request.file:
                report = yield from self._fit_in_child(results)
            else:
                with threadpool_limits(self._threads):
                    function = self.context.callables[request.fingerprint]
                    report = fit_and_predict(request, results, function)
            if report.error:
                raise UserCodeError(report.error)
            self._predictions = {
                rows.fingerprint: results.predictions(rows.fingerprint, probabilities=True)
                for rows in request.sets
            }
        finally:
            files.remove(results.path)
        record.seconds, record.versions = report.seconds, report.versions | versions("numpy")
        machine = Machine(
            hardware=report.gpu or processor_name(),
            device="cuda" if report.gpu else "cpu",
            path="python",
            precision="precision set by the function",
            threads=self._threads,
        )
        record.machines = [machine] if request.train else []
        record.training_time = machine.timing(report.seconds)
        for fingerprint, predictions in self._predictions.items():
            seconds, rows = report.seconds_by_set[fingerprint], len(predictions.codes)
            predictions.facts.machine = machine
            predictions.facts.timing = machine.timing(seconds, rows)

    def _fit_in_child(self, results: RunFolder) -> Steps[FitReport]:
        request, context = self._request, self.context
        key = (UserProcess, request.file and request.file.path, request.fingerprint, self._threads)
        process = context.loaded.pop(key, None)
        if process is None or process.exit_status is not None:
            _free_memory(context)
            cards = visible_cards(context.device, context.compute.device)
            process = UserProcess(self._threads, cards)
        report = None
        try:
            process.send(request, results.path)
            while not (results.path / REPORT_FILE).exists():
                status = process.exit_status
                # A cluster signals every process, so the worker's signal may come a moment later.
                context.stop.wait(_POLL_SECONDS if status is None else 10 * _POLL_SECONDS)
                self.raise_if_stopped()
                if status is not None and not (results.path / REPORT_FILE).exists():
                    return FitReport(error=_describe_ending(request.name, status))
                yield
            report = FitReport.model_validate_json((results.path / REPORT_FILE).read_bytes())
            return report
        finally:
            if report and report.is_reusable:
                context.loaded[key] = process
            else:
                process.close()


def _free_memory(context: WorkerContext) -> None:
    """Drop the model or the process that the worker has kept for other jobs."""
    context.loaded.clear()
    if context.device.startswith("cuda"):
        gc.collect()
        sys.modules["torch"].cuda.empty_cache()


def _describe_ending(name: str, status: int) -> str:
    ending = processes.describe_exit(status)
    advice = (
        "Read the function's last output, and call the function in a script of your own to find "
        "the cause."
    )
    if ending == "SIGKILL":
        advice = "If memory ran out, lower `side_by_side` under [compute], or use a smaller model."
    return f"The process of {name} ended with {ending}. {advice}"
