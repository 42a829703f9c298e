"""A recipe: every setting that decides what one run of a model gives.

Each kind of model has a subclass of `Recipe`. Its fields are that kind's keys in a study file, and
its class variables declare what the kind can do. Run ids leave out the settings that equal their
defaults, so a released default must never change. Nothing here needs torch.
"""

from collections.abc import Collection, Mapping
from enum import StrEnum
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import model_validator

from seedwise.spec.architectures import ARCHITECTURES
from seedwise.spec.base import TomlTable

if TYPE_CHECKING:
    ArchitectureName = str
else:
    ArchitectureName = Literal[*ARCHITECTURES]

DEFAULT_ARCHITECTURE = "transformer"


class Feature(StrEnum):
    """What a kind of model may be unable to do. Each value completes "it cannot ..."."""

    SIZES = "have `train_rows`"
    SEARCH = "have a `search`"
    SETTLE = "be compared by [settle]"
    VARY = "be run under [vary]"
    BIAS_MODEL = "be a bias model"
    NEW_ROWS = "be used by `evaluate` or `predict`"
    WINDOWS = "be scored with --long"
    EXPORT = "be exported"


class Recipe(TomlTable):
    description: ClassVar[str]  # a noun phrase, such as "an ESIM"
    backend: ClassVar[str]  # the `Backend` class, as "module:name". Planning imports it
    runner: ClassVar[str]  # likewise the `Runner` class, which is all that a worker imports
    unsupported: ClassVar[Mapping[Feature, str]] = {}  # each with its reason, and what to do
    defaults: ClassVar[Mapping[str, Any]] = {}  # those that differ from an inherited field's
    # Keys that get a value from `TrainedBackend.with_defaults` when they are unset. Their field's
    # default is then only the value that a run's id leaves out.
    chosen_keys: ClassVar[Collection[str]] = ()
    # Keys that are not part of a run's id as they are written. For a name or a path, the backend
    # puts a hash of the content there.
    unhashed: ClassVar[Collection[str]] = ()
    is_trained: ClassVar[bool] = False  # whether a run is fitted first
    stores_weights: ClassVar[bool] = True  # if not, a run that lacks a set is fitted again
    may_lack_training_set: ClassVar[bool] = False  # whether it is then fitted to no rows
    is_baseline: ClassVar[bool] = False  # whether it ignores the text, so that nothing is expected
    is_seeded: ClassVar[bool] = True  # False if the same rows always give the same model
    needs_torch: ClassVar[bool] = False
    shares_torch_work: ClassVar[bool] = False  # whether one job does it for all, and caches it
    is_remote: ClassVar[bool] = False  # whether a server answers, which the calling process asks
    memory_advice: ClassVar[str] = "use a smaller model"  # what to do when memory runs out
    usual_unknown: ClassVar[float] = 0.05  # the share of unknown tokens that needs no warning

    architecture: ArchitectureName = DEFAULT_ARCHITECTURE
    """The kind of model."""

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, given: Any) -> Any:
        return {**cls.defaults, **given} if isinstance(given, dict) else given

    @classmethod
    def variants(cls) -> list[type["Recipe"]]:
        """The classes that share this one's `architecture`."""
        return [cls]

    @classmethod
    def variant_for(cls, given: Mapping[str, Any]) -> type["Recipe"]:
        """The one of `variants` that these keys select."""
        return cls

    @classmethod
    def needs_training_set(cls, given: Mapping[str, Any]) -> bool:
        return True

    @classmethod
    def default_of(cls, key: str) -> Any:
        return cls.defaults.get(key, cls.model_fields[key].default)

    @classmethod
    def refusal(cls, feature: Feature, model: str) -> str | None:
        """The message that refuses a feature for a model of this kind. None if it is supported."""
        reason = cls.unsupported.get(feature)
        return reason and f"{model} is {cls.description}, and cannot {feature}: {reason}"

    @property
    def unset_keys(self) -> list[str]:
        """The keys whose values are still to be chosen for the model and its training set."""
        return [key for key in self.chosen_keys if key not in self.model_fields_set]

    @property
    def first_stage(self) -> str | None:
        """The set that the model is trained on first."""
        return None

    @property
    def bias_model(self) -> str | None:
        """The model of the study that this one is trained against."""
        return None

    @property
    def uses_validation(self) -> bool:
        """Whether validation data decides which weights are kept."""
        return False

    @property
    def has_windows(self) -> bool:
        """Whether a long premise is scored in overlapping windows."""
        return False

    @property
    def has_remedy(self) -> bool:
        """Whether a key in `REMEDIES`, such as `layer_decay` or `bias`, is not at its default."""
        return False

    def step_count(self, rows: int) -> int | None:
        """The optimiser steps that training takes on so many rows, if it takes steps."""
        return None

    def settings(self) -> dict[str, Any]:
        """Every key with its value, as plain data."""
        return self.model_dump()

    def differences(self) -> dict[str, Any]:
        """The settings that enter a run's id: those that differ from their defaults."""
        settings = {k: v for k, v in self.settings().items() if k not in self.unhashed}
        return {key: value for key, value in settings.items() if value != self.default_of(key)}


class TrainedRecipe(Recipe):
    """For a model that is fitted to the rows of a training set."""

    is_trained = True
    unhashed = {"extra_train"}

    extra_train: list[str] = []
    """Sets or files to add to the training rows."""
    non_entailment: Literal["either", "neutral", "contradiction", "drop"] = "either"
    """How three-way training uses rows labelled `non-entailment`. `either` maximises the sum of
    both classes' probabilities."""


class PretrainedRecipe(Recipe):
    """For a model that starts from a checkpoint."""

    pretrained: str | None = None
    """The checkpoint: a Hugging Face Hub name or a folder."""
    revision: str | None = None
    """The Hub branch, tag or commit of `pretrained`."""


@cache
def _registered(architecture: str) -> type[Recipe]:
    """Import the recipe class that `ARCHITECTURES` names for this architecture."""
    kind: type[Recipe] = resolve_name(ARCHITECTURES[architecture])
    return kind


def every_kind() -> dict[type[Recipe], str]:
    """Each class that a recipe can have, with the name of its architecture."""
    return {kind: name for name in ARCHITECTURES for kind in _registered(name).variants()}


def every_key() -> list[str]:
    return list(dict.fromkeys(key for kind in every_kind() for key in kind.model_fields))


def kind_of(given: Mapping[str, Any]) -> type[Recipe]:
    """The class for a model's keys. An unknown architecture is left for validation to refuse."""
    name = str(given.get("architecture"))
    return _registered(name if name in ARCHITECTURES else DEFAULT_ARCHITECTURE).variant_for(given)


def complete(given: Mapping[str, Any]) -> Recipe:
    """The recipe for the keys that a user gave, with defaults for the others."""
    return kind_of(given).model_validate(dict(given))


def recipe_of(settings: Mapping[str, Any]) -> Recipe:
    """The recipe in a run's record. A later release may have stored further keys there."""
    kind = kind_of(settings)
    known = {key: value for key, value in settings.items() if key in kind.model_fields}
    return kind.model_validate(known, strict=False)  # JSON has turned any tuple into a list
