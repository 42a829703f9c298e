"""The usual tools for training: transformers' Trainer, and an eager loop for DAM and ESIM."""

import itertools
import os
import random
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from common import WARMUP_ROWS, StepClock, Task, now, serve

from seedwise.data.library import Library
from seedwise.data.pairs import PairSet
from seedwise.data.samples import sampled
from seedwise.labels import THREE_WAY, shared_codes
from seedwise.models.hub import checkpoints
from seedwise.planning import training_rows
from seedwise.spec.recipe import complete
from seedwise.store.catalog import Streams
from seedwise.training.streams import data_order

VARIANTS: dict[str, dict[str, Any]] = {
    "run_glue": {},
    "dynamic": {},
    "bf16": {"bf16": True},
    "compiled": {"bf16": True, "torch_compile": True, "torch_compile_mode": "reduce-overhead"},
    "compiled-cpu": {"torch_compile": True},
}


def _first_batches(task: Task) -> PairSet:
    """The very batches that seedwise's seed 0 sees, since lengths decide the time."""
    pairs = training_rows.labelled(Library().training(task.train).train)
    streams, size = Streams(head=0, order=0, dropout=0), len(pairs.rows)
    wanted = (task.warmup + task.steps) * complete(task.recipe).batch_size
    order = np.concatenate([data_order(streams, e, size) for e in range(wanted // size + 1)])
    return PairSet(pairs.name, pairs.split, pairs.rows.iloc[order[:wanted]], pairs.labels)


class _Trainers:
    def __init__(self, task: Task) -> None:
        from transformers import AutoTokenizer

        self._task, self._recipe = task, complete(task.recipe)
        self._tokenizer = AutoTokenizer.from_pretrained(self._recipe.pretrained)
        # A head that is trained already has an order of its own.
        checkpoint = checkpoints.find(self._recipe.pretrained, None, Path())
        self.outputs = np.array(checkpoint.outputs_for(list(THREE_WAY)) or [0, 1, 2])
        self._has_segments = checkpoint.config.get("type_vocab_size", 0) >= 2
        self._pads_to_limit = task.variant in ("run_glue", "compiled")
        if task.variant == "bf16":
            torch.backends.cuda.enable_cudnn_sdp(False)  # the faster setting for this peer
        if task.variant == "compiled-cpu":  # or it would compile again within the timed steps
            os.environ["ACCELERATE_DYNAMO_USE_DYNAMIC"] = "true"

    def tokenised(self, pairs: PairSet, labelled: bool = True) -> list[dict[str, Any]]:
        found = self._tokenizer(
            list(pairs.rows["premise"]),
            list(pairs.rows["hypothesis"]),
            truncation=True,
            max_length=self._recipe.max_length,
            padding="max_length" if self._pads_to_limit else False,
            return_token_type_ids=self._has_segments,
        )
        if labelled:
            found["label"] = self.outputs[training_rows.class_codes(pairs)].tolist()
        return [
            dict(zip(found, values, strict=True)) for values in zip(*found.values(), strict=True)
        ]

    def make(self, seed: int, data: list[dict[str, Any]] | None, **settings: Any) -> Any:
        import transformers

        transformers.set_seed(seed)
        recipe = self._recipe
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            recipe.pretrained, num_labels=3, dtype=torch.float32
        )
        # Left to the first step, it would make a compiled model compile again in the second.
        model.config.problem_type = "single_label_classification"
        arguments = transformers.TrainingArguments(
            tempfile.gettempdir(),
            seed=seed,
            max_steps=recipe.steps or -1,
            learning_rate=recipe.learning_rate,
            per_device_train_batch_size=recipe.batch_size,
            per_device_eval_batch_size=256,
            warmup_steps=recipe.warmup,
            weight_decay=recipe.weight_decay,
            adam_epsilon=recipe.epsilon,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            use_cpu=not torch.cuda.is_available(),
            **{"num_train_epochs": recipe.epochs} | VARIANTS[self._task.variant] | settings,
        )
        return transformers.Trainer(
            model, arguments, train_dataset=data, processing_class=self._tokenizer
        )


def step(task: Task) -> dict[str, Any]:
    if "architecture" in task.recipe:
        return _eager_step(task)
    from transformers import TrainerCallback

    clock, trainers = StepClock(task), _Trainers(task)

    class Ticking(TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            clock.tick()

    data = trainers.tokenised(_first_batches(task))
    trainer = trainers.make(0, data, train_sampling_strategy="sequential", num_train_epochs=1)
    trainer.add_callback(Ticking())
    trainer.train()
    return clock.results


def score(task: Task) -> dict[str, Any]:
    trainers = _Trainers(task)
    data = trainers.tokenised(sampled(Library().load(task.evaluate[0]), task.rows), False)
    trainer = trainers.make(0, None)
    trainer.predict(data[:WARMUP_ROWS])
    began = now()
    logits = trainer.predict(data).predictions
    return {"ms": 1e3 * (now() - began), "answers": logits.argmax(1).tolist()}


def study(task: Task) -> dict[str, Any]:
    """A loop over seeds as people write it: tokenise once, then train and predict."""
    library, trainers = Library(), _Trainers(task)
    train = trainers.tokenised(library.training(task.train).train)
    sets = [sampled(library.load(name), task.rows) for name in task.evaluate]
    inputs = [trainers.tokenised(pairs, labelled=False) for pairs in sets]
    own, given, _ = shared_codes(THREE_WAY, sets[0].labels)
    training, accuracies = 0.0, []
    for size, seed in itertools.product(task.sizes or [None], range(task.seeds)):
        rows = random.Random(seed).sample(train, size) if size else train
        trainer, began = trainers.make(seed, rows), now()
        trainer.train()
        training += now() - began
        logits = [trainer.predict(data).predictions for data in inputs]
        answers = logits[0][:, trainers.outputs].argmax(1)
        right = np.array(own)[answers] == np.array(given)[training_rows.class_codes(sets[0])]
        accuracies.append(float(right.mean()))
    return {"training_s": training, "accuracies": accuracies}


def _eager_step(task: Task) -> dict[str, Any]:
    """seedwise's plain network: torch's own layers on padded batches."""
    from seedwise.backends.network.token_cache import LazyTokenizer
    from seedwise.models import registry
    from seedwise.models.network import Blueprint
    from seedwise.models.tokenize.words import Vocabulary

    recipe, pairs, clock = complete(task.recipe), _first_batches(task), StepClock(task)
    whole = training_rows.labelled(Library().training(task.train).train)
    tokenizer = LazyTokenizer(
        recipe, None, Vocabulary.from_training_sets([whole], recipe, Path())
    ).loaded
    (data,) = tokenizer.encode([pairs])
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with tempfile.TemporaryDirectory() as tokenizer_folder:
        tokenizer.save(Path(tokenizer_folder))
        network = registry.build(
            Blueprint(recipe, list(THREE_WAY), Path(tokenizer_folder), None), True
        )
    network.to(device)
    torch.set_num_threads(1)  # as seedwise gives a small model, to train one run on each core
    optimizer = torch.optim.Adam(network.trainable().values(), recipe.learning_rate)
    gold = torch.from_numpy(training_rows.class_codes(pairs))
    for batch in np.arange(len(data)).reshape(-1, recipe.batch_size):
        arrays = network.collate(data, batch, "exact")
        logits = network({name: torch.from_numpy(a).to(device) for name, a in arrays.items()})
        F.cross_entropy(logits, gold[batch].to(device)).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), recipe.max_grad_norm)
        optimizer.step()
        optimizer.zero_grad()
        clock.tick()
    return clock.results


if __name__ == "__main__":
    serve({"step": step, "score": score, "study": study})
