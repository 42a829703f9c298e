"""The kinds of model that a study can train. Nothing here needs torch.

Run ids leave out the settings that equal these defaults, so a released default must never change.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Architecture:
    name: str
    description: str  # completes "we trained ..." in the methods text
    network: str  # makes a `Network`, as "module:name". Only a worker imports it
    # subwords: it fine-tunes a `pretrained` checkpoint, and has that one's tokenizer.
    # words: it has a vocabulary of its own, and word vectors. none: it never sees the text.
    tokenizer: Literal["subwords", "words", "none"]
    keys: tuple[str, ...] = ()  # its recipe keys, besides those that all that train have
    defaults: Mapping[str, Any] = field(default_factory=dict)  # where they are not `Recipe`'s
    trains: bool = True
    size: int = 0  # of a network over words: roughly its weights, in units of hidden_size²
    plain_network: str | None = None  # for the plain path, if that has another

    @property
    def is_pretrained(self) -> bool:
        return self.tokenizer == "subwords"

    @property
    def usual_unknown(self) -> float:
        """The share of unknown tokens up to which nothing is said. New words are commoner."""
        return 0.05 if self.is_pretrained else 0.25


WORD_KEYS = ("vectors", "embedding_size", "train_embeddings", "hidden_size")
WORD_DEFAULTS = {
    "optimizer": "adam",
    "weight_decay": 0.0,
    "epsilon": 1e-8,
    "warmup": 0.0,
    "schedule": "constant",
}
ARCHITECTURES: dict[str, Architecture] = {}


def register(architecture: Architecture) -> None:
    ARCHITECTURES[architecture.name] = architecture


register(
    Architecture(
        "transformer",
        "a pretrained transformer",
        "seedwise.models.encoders.families:build",
        tokenizer="subwords",
        keys=("pretrained", "revision", "truncate"),
        plain_network="seedwise.models.encoders.auto_model:GeneralTransformer",
    )
)
register(
    Architecture(
        "dam",
        "a decomposable attention model",
        "seedwise.models.words.dam:DecomposableAttention",
        tokenizer="words",
        keys=(*WORD_KEYS, "intra_attention"),
        defaults=WORD_DEFAULTS
        | {"learning_rate": 5e-4, "epochs": 25.0, "dropout": 0.2, "max_grad_norm": 5.0}
        | {"hidden_size": 200},
        size=15,
    )
)
register(
    Architecture(
        "esim",
        "an ESIM",
        "seedwise.models.words.esim:TunedEsim",
        tokenizer="words",
        keys=WORD_KEYS,
        defaults=WORD_DEFAULTS
        | {"learning_rate": 4e-4, "epochs": 10.0, "dropout": 0.5, "max_grad_norm": 10.0},
        size=48,
        plain_network="seedwise.models.words.esim:Esim",
    )
)
register(
    Architecture(
        "majority",
        "a baseline that always gives the commonest label",
        "seedwise.models.majority:Majority",
        tokenizer="none",
        trains=False,
    )
)
