"""The recipes of language models that are prompted: on this machine, or behind an endpoint."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from seedwise.spec.endpoint import (
    Price,
    checked_address,
    checked_price,
    checked_request,
    checked_variable,
)
from seedwise.spec.prompts import Prompt, require_alike
from seedwise.spec.recipe import Feature, PretrainedRecipe, Recipe


class PromptedRecipe(Recipe):
    description = "a prompted language model"
    unsupported = {
        Feature.SIZES: "it is not trained. Set `shots` for the number of examples.",
        Feature.SEARCH: (
            "picking the best prompt would hide how much the wording matters. List every wording "
            "in `prompts`, or define a model for each setting."
        ),
        Feature.VARY: "it has no new weights, data order or dropout. Its seed only draws examples.",
        Feature.BIAS_MODEL: "it is not trained on folds of the rows. Name a model that is trained.",
        Feature.WINDOWS: "it reads each row in one prompt. Raise its length limit instead.",
        Feature.EXPORT: (
            "it has no weights of its own. Each run's prompt and examples are in that run's "
            "run.json, under runs/ in the study folder."
        ),
    }
    # A run's id holds that run's one prompt, and whether it is a chat, in place of these two keys.
    unhashed = {"prompts", "chat"}

    shots: int = Field(default=0, ge=0)
    """The number of few-shot examples, which each seed draws from the training set."""
    chat: bool | None = None
    """Use user and assistant turns. Default: true for an endpoint, or a model with a chat
    template."""
    prompts: list[Prompt] | None = Field(default=None, min_length=1)
    """A list of `{ text = "...", answers = { CLASS = "..." } }`. The text has `{premise}` and
    `{hypothesis}`, or `{text}`. Without `answers`, the class names are the answers, and `{classes}`
    lists them. Default: eight built-in prompts."""

    @field_validator("prompts")
    @classmethod
    def _require_alike(cls, prompts: list[Prompt] | None) -> list[Prompt] | None:
        require_alike(prompts or [])
        return prompts

    @classmethod
    def variants(cls) -> list[type[Recipe]]:
        return [LocalPromptedRecipe, ServedRecipe]

    @classmethod
    def variant_for(cls, given: Mapping[str, Any]) -> type[Recipe]:
        return ServedRecipe if given.get("endpoint") else LocalPromptedRecipe

    @classmethod
    def needs_training_set(cls, given: Mapping[str, Any]) -> bool:
        return bool(given.get("shots"))


class LocalPromptedRecipe(PromptedRecipe, PretrainedRecipe):
    backend = "seedwise.backends.prompted.local:LocalPromptedBackend"
    runner = "seedwise.backends.prompted.local_runner:LocalPromptedRunner"
    unhashed = {*PromptedRecipe.unhashed, "pretrained", "revision"}
    needs_torch = True
    memory_advice = 'use a smaller model, fewer shots or precision = "bf16"'

    max_length: int = Field(default=2048, gt=0)
    """The most tokens in a prompt. A longer prompt loses the end of its premise."""
    precision: Literal["auto", "float32", "bf16", "fp16"] = "auto"
    """`auto` is bf16 on GPUs that support it, and otherwise float32."""

    @model_validator(mode="after")
    def _require_checkpoint(self) -> Self:
        if not self.pretrained:
            raise ValueError(
                'the model needs either `pretrained = "HUB_NAME_OR_FOLDER"` or an `endpoint`'
            )
        return self


class ServedRecipe(PromptedRecipe):
    description = "a prompted language model behind an endpoint"
    backend = "seedwise.backends.prompted.served:ServedBackend"
    runner = "seedwise.backends.prompted.served_runner:ServedRunner"
    unsupported = {
        **PromptedRecipe.unsupported,
        Feature.NEW_ROWS: (
            "for safety, only a study file can send requests, and never a study folder. Add the "
            "set to the study file's `evaluate`, and run the study."
        ),
    }
    unhashed = {*PromptedRecipe.unhashed, "api_key_env", "concurrency", "timeout", "retries"}
    is_remote = True

    endpoint: str | None = None
    """The address of an OpenAI-compatible API, such as `http://127.0.0.1:8080/v1`. Needs
    `seedwise[openai]`."""
    served_model: str | None = None
    """The endpoint's name for the model."""
    api_key_env: str | None = None
    """The environment variable that holds the API key. By default, no key is sent."""
    max_tokens: int = Field(default=16, gt=0)
    """The most tokens in a reply. A reasoning model needs hundreds or more."""
    request: dict[str, JsonValue] = {}
    """Extra fields for each request, such as `{ reasoning_effort = "low" }`."""
    concurrency: int = Field(default=4, gt=0, le=256)
    """The most requests at once."""
    timeout: float = Field(default=120.0, gt=0)
    """Seconds to wait for each reply."""
    retries: int = Field(default=6, ge=0)
    """Retries of a request after a transient failure."""
    price: Price | None = None
    """The price of a million tokens, for `seedwise cost`: `{ input = 0.15, output = 0.60 }`."""

    @field_validator("endpoint")
    @classmethod
    def _check_address(cls, address: str) -> str:
        return checked_address(address)

    @field_validator("api_key_env", mode="before")
    @classmethod
    def _check_variable(cls, name: object) -> object:
        return checked_variable(name)

    @field_validator("request", mode="before")
    @classmethod
    def _check_request(cls, fields: object) -> dict[str, Any]:
        return checked_request(fields)

    @field_validator("price", mode="before")
    @classmethod
    def _check_price(cls, price: object) -> object:
        return checked_price(price)

    @model_validator(mode="after")
    def _require_served_model(self) -> Self:
        if not self.served_model:
            raise ValueError(
                "an `endpoint` needs `served_model`, the endpoint's name for the model"
            )
        return self

    def settings(self) -> dict[str, Any]:
        """Leave out the price. It belongs to the condition, since it can change after a run."""
        return self.model_dump(exclude={"price"} if self.request else {"price", "request"})
