"""Trains a network in a worker, with checkpoints, and scores sets with its saved weights."""

import gc
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from seedwise.backends.network.inputs import NetworkInputs, TrainingInputs, WatchedSet
from seedwise.errors import ModelError, StoreError
from seedwise.jobs import resources, user_code
from seedwise.jobs.job import Job, PreparedSet
from seedwise.jobs.runner import Runner, Steps, WorkerContext, versions
from seedwise.jobs.signals import StoppedError
from seedwise.models import registry
from seedwise.models.hub.file_sizes import weights_bytes
from seedwise.models.network import Blueprint, Network
from seedwise.models.tokenize.tokenizer import Encoded
from seedwise.models.tokenize.windows import deciding_windows
from seedwise.spec.network_recipes import NetworkRecipe
from seedwise.stopwatch import Stopwatch
from seedwise.store import files
from seedwise.store.catalog import Streams
from seedwise.store.records import EvaluationFacts, Machine, Progress, RunRecord
from seedwise.store.run_folder import Predictions
from seedwise.store.timings import Timing, total_timing
from seedwise.training import checkpoint, inference
from seedwise.training.engine import Engine, hardware
from seedwise.training.loop import Training
from seedwise.training.loss import Loss
from seedwise.training.registry import stepper_class_for
from seedwise.training.schedule import Schedule
from seedwise.training.streams import head_seed
from seedwise.training.targets import Targets
from seedwise.training.timing import inference_stopwatch, warm_up

_CHECKPOINT_FIELDS = {"seconds", "training_time", "machines"}  # of the run's record


class NetworkRunner(Runner):
    def __init__(self, job: Job, context: WorkerContext) -> None:
        super().__init__(job, context)
        if context.loaded:  # a language model, whose memory is needed now
            context.loaded.clear()
            gc.collect()
        assert isinstance(job.recipe, NetworkRecipe)
        self._recipe, self._inputs = job.recipe, NetworkInputs.model_validate(job.inputs)
        compute, path_limit = context.compute, context.path_limits.get(str(job.self_check))
        # A run that began on a slower engine path stays on it, or it would lose its checkpoint.
        earlier = self._checkpoint_machine()
        if earlier and path_limit:
            path_limit = path_limit.at_most(earlier.path, "its checkpoint was made on that path")
        if self._inputs.is_plain or (earlier and earlier.path == "plain" and not path_limit):
            compute = compute.model_copy(update={"engine": "plain"})
        device = "cpu" if job.record.export else context.device
        self.engine = Engine.choose(
            self._recipe, self._inputs.tokenizer_folder, compute, device, path_limit
        )
        # Only training uses Triton. A run that began without Triton resumes without it, since
        # Triton's dropout masks differ from torch's.
        if job.record.origin != "trained" or (earlier and not earlier.triton):
            self.engine = replace(self.engine, triton=False)
        self.path = self.engine.path
        self._notes: list[str] = []

    def _checkpoint_machine(self) -> Machine | None:
        """Return the engine settings of the run's checkpoint, if it was made on this hardware."""
        if machines := checkpoint.read_extras(self.run.checkpoint).get("machines"):
            with suppress(ValueError, TypeError):  # `_resume` reports a damaged checkpoint
                last_machine = Machine(**machines[-1])
                if last_machine.hardware == hardware(torch.device(self.context.device)):
                    return last_machine
        return None

    def set_up(self) -> None:
        torch.set_num_threads(resources.threads_for(self.job, self.context.compute))

    def machine(self) -> Machine:
        return self.engine.machine()

    def closing_notes(self) -> list[str]:
        return self._notes

    def model_bytes(self) -> int | None:
        record, inputs = self.job.record, self._inputs
        if record.origin == "trained" or record.export:
            return super().model_bytes()
        assert inputs.start is not None
        return weights_bytes(inputs.start) + files.total_bytes(inputs.tokenizer_folder)

    def fit(self, record: RunRecord) -> Iterator[None]:
        job, inputs, streams = (
            self.job,
            self._inputs.training,
            Streams(**record.identity["streams"]),
        )
        assert inputs is not None
        data = Encoded.load(inputs.encoded)
        targets = replace(Targets.load(inputs.targets), bias=self._bias_probabilities(inputs))
        start = self._inputs.start
        if job.parent:
            start = self.context.folder.run(job.parent.run).checked_weights()
        tokenizer = self._inputs.tokenizer_folder
        network = self._build_network(
            Blueprint(self._recipe, record.labels, tokenizer, start, head_seed(streams), data)
        )
        record.versions, record.truncated = torch_versions(), data.truncated
        record.parameters, record.embedding_parameters = network.size()
        record.machines = [self.machine()]
        record.training_time = self.machine().timing(data.seconds)
        training = self._make_training(network, inputs, data, targets, streams)
        yield from self._take_steps(training, record)
        training.conclude()
        position = training.position
        record.steps, record.kept_step = position.step, position.best_step or position.step
        self.run.write_curve(position.curve)
        if dynamics := training.stepper.dynamics:
            self.run.write_dynamics(dynamics.probabilities(streams), record.labels)
        if position.diverged:
            record.state = "diverged"
        else:
            self.save_weights(record, network.save)

    def _bias_probabilities(self, inputs: TrainingInputs) -> NDArray[np.float32] | None:
        """What the bias model gave each training row, as [rows, classes]."""
        if inputs.bias is None:
            return None
        with np.load(inputs.bias) as arrays:
            (stored,) = arrays.values()
        if not self.job.bias:
            return np.asarray(stored)
        by_row = np.empty((len(stored), len(self.job.record.labels)), np.float32)
        for fold, (job, rows) in enumerate(zip(self.job.bias, inputs.bias_sets, strict=True)):
            run = self.context.folder.run(job.run)
            by_row[stored == fold] = run.predictions(rows, probabilities=True).probabilities
        return by_row

    def _build_network(self, blueprint: Blueprint[NetworkRecipe]) -> Network:
        return registry.build(blueprint, self.engine.path == "plain").to(self.engine.device)

    def _make_training(
        self,
        network: Network,
        inputs: TrainingInputs,
        data: Encoded,
        targets: Targets,
        streams: Streams,
    ) -> Training:
        recipe, labels, engine = self._recipe, self.job.record.labels, self.engine
        custom_loss = user_code.load(inputs.loss_file) if inputs.loss_file else None
        if inputs.loss_callable:
            custom_loss = self.context.callables[inputs.loss_callable]
        loss = Loss(targets, labels, recipe, engine.device, custom_loss)
        return Training(
            stepper_class_for(engine)(network, data, loss, recipe, engine),
            Schedule(recipe, len(data), targets.groups),
            streams,
            labels,
            _validation_set(inputs.validation) if inputs.validation else None,
            tuple(map(_validation_set, inputs.tracked)),
            inputs.metric,
        )

    def _take_steps(self, training: Training, record: RunRecord) -> Iterator[None]:
        """Take the training's steps, and write a checkpoint when it is due or the worker stops."""
        earlier_seconds = self._resume(training, record)
        began = last_saved = time.monotonic()
        first_step, earlier_time = training.position.step, record.training_time
        stopwatch, is_shared = Stopwatch(may_wait=self.engine.device.type != "cpu"), False

        def training_time() -> Timing | None:
            steps = self.machine().timing(stopwatch.seconds, is_shared=is_shared)
            return total_timing([earlier_time, steps])

        while not training.finished:
            training.prepare()  # not timed, since only a machine's first run compiles kernels
            with stopwatch.running():
                training.advance()
            is_shared |= len(self.context.active_runs) > 1
            now, step, loss = time.monotonic(), training.position.step, training.position.loss
            record.seconds = earlier_seconds + now - began
            pace, steps = (now - began) / (step - first_step), self.job.steps
            self.report(
                Progress(doing="training", step=step, steps=steps, seconds_per_step=pace, loss=loss)
            )
            is_stopping = self.context.stop.is_set()
            if is_stopping or now - last_saved >= 60 * self.context.compute.checkpoint_minutes:
                record.training_time = training_time()
                extras = record.model_dump(mode="json", include=_CHECKPOINT_FIELDS)
                checkpoint.save(self.run.checkpoint, training, extras)
                last_saved = time.monotonic()
            if is_stopping:
                raise StoppedError
            yield
        record.training_time = training_time()

    def _resume(self, training: Training, record: RunRecord) -> float:
        """Restore an undamaged checkpoint, if any, and return the seconds trained before it."""
        if not self.run.checkpoint.exists():
            return 0.0
        try:
            extras = checkpoint.restore(self.run.checkpoint, training)
        except StoreError as error:
            self._notes.append(str(error))
            return 0.0
        self._notes.append(f"The run resumed from a checkpoint at step {training.position.step:,}.")
        earlier = [Machine(**machine) for machine in extras["machines"]]
        record.machines = earlier + [now for now in record.machines if now not in earlier]
        earlier_time = extras.get("training_time")  # an earlier release did not store it
        record.training_time = Timing(**earlier_time) if earlier_time else None
        record.seconds = float(extras["seconds"])
        return record.seconds

    def load_network(self) -> Network:
        """The run's network as it was saved, so that scoring now and later are the same."""
        record, inputs = self.job.record, self._inputs
        if record.origin == "trained":
            weights = self.run.checked_weights()
            return self._build_network(Blueprint(self._recipe, record.labels, weights, weights))
        blueprint = Blueprint(self._recipe, record.labels, inputs.tokenizer_folder, inputs.start)
        outputs = list(range(len(record.labels)))
        return self._build_network(replace(blueprint, outputs=outputs, is_onnx=bool(record.export)))

    @cached_property
    def _saved_network(self) -> Network:
        return self.load_network().eval()

    def predict(self, prepared: PreparedSet) -> Steps[Predictions]:
        network, record = self._saved_network, self.job.record
        data, parts, done = Encoded.load(prepared.path), [], 0
        warm_up(network, data, self.engine)
        stopwatch = inference_stopwatch(self.engine.device)
        for part in stopwatch.timed(inference.probabilities_by_batch(network, data, self.engine)):
            parts.append(part)
            done += len(part[0])
            self.report(Progress(doing=f"scoring {prepared.on}", step=done, steps=len(data)))
            self.raise_if_stopped()
            yield
        probabilities = inference.join_batches(parts)
        if not np.isfinite(probabilities).all():
            raise ModelError(
                f"The model's outputs on {prepared.on} are not finite numbers. Lower the learning "
                'rate, or set precision = "float32".'
            )
        probabilities = probabilities[deciding_windows(data, probabilities, record.labels)]
        engine = replace(self.engine, triton=False)
        if record.export:
            engine = replace(engine, path="onnxruntime", precision=record.export.precision)
        facts = EvaluationFacts(
            labels=record.labels,
            truncated=data.truncated,
            windowed=data.windowed or None,
            unknown_words=data.unknown_words,
            machine=engine.machine(),
            timing=engine.machine().timing(data.seconds + stopwatch.seconds, len(probabilities)),
        )
        return Predictions(probabilities.argmax(1).astype(np.int16), probabilities, facts)


def _validation_set(watched: WatchedSet) -> inference.ValidationSet:
    gold = Targets.load(watched.gold).classes
    groups = None
    if watched.groups:
        with np.load(watched.groups) as arrays:
            (groups,) = arrays.values()
    return inference.ValidationSet(
        watched.on, Encoded.load(watched.path), watched.labels, gold, groups
    )


def torch_versions() -> dict[str, str]:
    return versions("transformers", "tokenizers", "numpy") | {"torch": str(torch.__version__)}
