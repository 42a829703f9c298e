"""The recipes of neural networks, which the training loop fits by gradient descent."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from seedwise.spec.recipe import Feature, PretrainedRecipe, TrainedRecipe

# What transformers calls each value of `truncate`.
STRATEGIES = {"longest": "longest_first", "premise": "only_first", "hypothesis": "only_second"}
OVERLAP = "overlap"  # the `bias` that is no model of the study
LAYER_KEYS = ("reinit_layers", "layer_decay", "freeze_layers", "lora_rank")
REMEDIES = (*LAYER_KEYS, "average_weights", "bias")
# A key, and the key that takes its place when set.
OVERRIDDEN = {
    "epochs": "steps",
    "warmup": "warmup_steps",
    "embedding_size": "vectors",
    "keep_best": "patience",
}


class NetworkRecipe(TrainedRecipe):
    backend = "seedwise.backends.network.backend:NetworkBackend"
    runner = "seedwise.backends.network.runner:NetworkRunner"
    unhashed = {"extra_train", "pretrained", "revision", "vectors", "after", "loss"}
    needs_torch = True
    memory_advice = "halve batch_size and double gradient_accumulation"
    network: ClassVar[str]  # what builds the `Network`, as "module:name". Only a worker imports it
    plain_network: ClassVar[str | None] = None  # for the plain path, if that has another

    hypothesis_only: bool = False
    """Hide the premise in training and scoring, as a baseline that reveals artefacts."""
    after: str | None = None
    """Train on this set first (intermediate training), separately for each seed."""
    learning_rate: float = Field(default=2e-5, gt=0)
    """The peak learning rate. A transformer's default depends on its width."""
    epochs: float = Field(default=3.0, gt=0)
    """Passes over the training set. A transformer's default depends on its width and the set."""
    steps: int | None = Field(default=None, gt=0)
    """The number of optimiser steps, instead of `epochs`."""
    batch_size: int = Field(default=32, gt=0)
    """Rows in one forward pass."""
    batch_groups: bool = False
    """Keep the rows of each `group` in one batch."""
    gradient_accumulation: int = Field(default=1, gt=0)
    """Batches in one optimiser step."""
    optimizer: Literal["adamw", "adam", "adagrad"] = "adamw"
    """The optimiser."""
    weight_decay: float = Field(default=0.01, ge=0)
    """Weight decay, except on biases and norms. Only AdamW decouples it from the gradient."""
    epsilon: float = Field(default=1e-6, gt=0)
    """Added to the optimiser's denominator."""
    warmup: float = Field(default=0.1, ge=0, le=1)
    """The share of steps over which the learning rate rises from zero."""
    warmup_steps: int | None = Field(default=None, ge=0)
    """The number of warm-up steps, instead of `warmup`."""
    schedule: Literal["linear", "cosine", "constant"] = "linear"
    """After the warm-up, the learning rate decays to zero or stays constant."""
    max_grad_norm: float = Field(default=1.0, ge=0)
    """Gradients are clipped to this norm; 0 turns clipping off."""
    dropout: float | None = Field(default=None, ge=0, lt=1)
    """Every dropout rate in the network. By default, a transformer keeps its checkpoint's rates."""
    max_length: int = Field(default=128, gt=0)
    """The most tokens in an input, with special tokens. For DAM and ESIM: words in each text."""
    long: Literal["truncate", "windows"] = "truncate"
    """`windows` scores a long premise in overlapping windows, and uses the one with the most
    entailment. Training rows are still truncated."""
    precision: Literal["auto", "float32", "bf16", "fp16"] = "auto"
    """`auto` is bf16 for transformers on CUDA GPUs, fp16 on older ones, and otherwise float32."""
    validate_every: int | None = Field(default=None, gt=0)
    """Steps between validations. Default: each epoch, but at most 20 times if `epochs` is
    automatic."""
    validation_rows: int | None = Field(default=None, gt=0)
    """Validate during training on a fixed sample of this many rows."""
    keep_best: bool = False
    """Keep the weights that were best on validation, instead of the last."""
    patience: int | None = Field(default=None, gt=0)
    """Early stopping: stop after this many validations without improvement. Implies `keep_best`."""
    loss: str | Callable[..., Any] | None = None
    """Your own loss function, as `"file.py:function"`, or from Python a callable."""
    class_weights: Literal["none", "balanced"] = "none"
    """`balanced` gives every class the same total weight in the loss."""
    row_weights: str | None = None
    """A column of the training set that multiplies each row's loss."""
    label_smoothing: float = Field(default=0.0, ge=0, lt=1)
    """The share of each target that is spread over all classes."""
    average_weights: float = Field(default=0.0, ge=0, le=1)
    """Average the weights over this final share of the steps."""
    bias: str | None = None
    """Debias against this model of the study, or against `overlap`, a built-in word-overlap
    model."""
    debias: Literal["product", "reweight"] = "product"
    """How to use `bias`: as a product of experts, or by giving less weight to the rows that it gets
    right."""
    dynamics: bool = False
    """Record each training row's probabilities, for `datamap`. This stores the training texts in
    the study folder."""

    @model_validator(mode="after")
    def _require_compatible_keys(self) -> Self:
        weighted = self.class_weights != "none" or self.row_weights or self.label_smoothing
        if self.loss is not None and weighted:
            raise ValueError(
                "`loss` cannot be combined with `class_weights`, `row_weights` or "
                "`label_smoothing`. Remove those, and apply them in your function"
            )
        if self.loss is not None and self.bias is not None:
            raise ValueError("`loss` cannot be combined with `bias`. Remove one of the two")
        if self.average_weights and self.uses_validation:
            raise ValueError(
                "`average_weights` and early stopping both decide which weights to keep. Remove "
                "`average_weights`, or `keep_best` and `patience`"
            )
        return self

    @property
    def first_stage(self) -> str | None:
        return self.after

    @property
    def bias_model(self) -> str | None:
        return None if self.bias == OVERLAP else self.bias

    @property
    def uses_validation(self) -> bool:
        return self.keep_best or self.patience is not None

    @property
    def has_windows(self) -> bool:
        return self.long == "windows" and not self.hypothesis_only

    @property
    def has_remedy(self) -> bool:
        return any(key in REMEDIES and value != self.default_of(key) for key, value in self)

    def step_count(self, rows: int) -> int:
        steps_per_epoch = math.ceil(rows / (self.batch_size * self.gradient_accumulation))
        return self.steps or math.ceil(self.epochs * steps_per_epoch)

    def settings(self) -> dict[str, Any]:
        values = dict(self)
        if callable(self.loss):
            values["loss"] = getattr(self.loss, "__name__", type(self.loss).__name__)
        return values

    def differences(self) -> dict[str, Any]:
        unused = {key for key, rival in OVERRIDDEN.items() if dict(self).get(rival) is not None}
        unused |= {"bias"} if self.bias_model else set()  # that model's recipe is hashed instead
        unused |= set() if self.uses_validation else {"validate_every", "validation_rows"}
        return {key: value for key, value in super().differences().items() if key not in unused}


class TransformerRecipe(NetworkRecipe, PretrainedRecipe):
    description = "a pretrained transformer"
    network = "seedwise.models.encoders.families:build"
    plain_network = "seedwise.models.encoders.auto_model:GeneralTransformer"
    chosen_keys = ("learning_rate", "epochs")

    truncate: Literal["longest", "premise", "hypothesis"] = "longest"
    """Which text is truncated when a pair is too long."""
    reinit_layers: int = Field(default=0, ge=0)
    """Reinitialise this many top layers, with the pooler and the head."""
    layer_decay: float = Field(default=1.0, gt=0, le=1)
    """Multiply the learning rate by this for each layer below the head, such as 0.9."""
    freeze_layers: int = Field(default=0, ge=0)
    """Freeze this many bottom layers, and the embeddings. 0 freezes nothing."""
    lora_rank: int | None = Field(default=None, gt=0)
    """Train LoRA adapters of this rank instead of the layers. Needs `seedwise[lora]`."""

    @model_validator(mode="before")
    @classmethod
    def _without_cleared_keys(cls, given: Any) -> Any:
        """Let `--set epochs=` unset the key, so that its value is chosen."""
        if not isinstance(given, dict):
            return given
        return {k: v for k, v in given.items() if v is not None or k not in cls.chosen_keys}

    @model_validator(mode="after")
    def _require_checkpoint(self) -> Self:
        if not self.pretrained:
            raise ValueError(
                'the model needs `pretrained = "HUB_NAME_OR_FOLDER"`, or an `architecture` such '
                'as "dam"'
            )
        return self

    @property
    def unset_keys(self) -> list[str]:
        keys = [key for key in super().unset_keys if key != "epochs" or self.steps is None]
        needs_interval = "epochs" in keys and self.validate_every is None
        return [*keys, "validate_every"] if needs_interval else keys


class WordRecipe(NetworkRecipe):
    """For a network that builds a vocabulary from its training rows, and has word vectors."""

    unsupported = {
        Feature.EXPORT: (
            "an export must work without other files, and this kind of model looks up new words in "
            "its whole file of `vectors`. Label rows with `seedwise predict`."
        )
    }
    defaults = {
        "optimizer": "adam",
        "weight_decay": 0.0,
        "epsilon": 1e-8,
        "warmup": 0.0,
        "schedule": "constant",
    }
    usual_unknown = 0.25  # new words are commoner than new subwords
    size: ClassVar[int]  # roughly the weights besides the vectors, in units of hidden_size²

    vectors: str | None = None
    """Word vectors: a GloVe name such as `glove.840B.300d`, or a file. Default: random vectors."""
    embedding_size: int = Field(default=300, gt=0)
    """The width of random vectors."""
    train_embeddings: bool = True
    """Train the word vectors too."""
    hidden_size: int = Field(default=300, gt=0)
    """The width of hidden layers."""


class DamRecipe(WordRecipe):
    description = "a decomposable attention model"
    network = "seedwise.models.words.dam:DecomposableAttention"
    defaults = {
        **WordRecipe.defaults,
        "learning_rate": 5e-4,
        "epochs": 25.0,
        "dropout": 0.2,
        "max_grad_norm": 5.0,
        "hidden_size": 200,
    }
    size = 15

    intra_attention: bool = False
    """Add attention within each sentence."""


class EsimRecipe(WordRecipe):
    description = "an ESIM"
    network = "seedwise.models.words.esim:TunedEsim"
    plain_network = "seedwise.models.words.esim:Esim"
    defaults = {
        **WordRecipe.defaults,
        "learning_rate": 4e-4,
        "epochs": 10.0,
        "dropout": 0.5,
        "max_grad_norm": 10.0,
    }
    size = 48
