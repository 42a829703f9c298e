"""The recipes of logistic regression on fixed features: TF-IDF, or a sentence encoder's vectors."""

from typing import Literal, Self

from pydantic import Field, model_validator

from seedwise.spec.recipe import Feature, PretrainedRecipe, TrainedRecipe


class LinearRecipe(TrainedRecipe):
    is_seeded = False
    memory_advice = "lower `train_rows`"
    unsupported = {Feature.WINDOWS: "it has no length limit, and reads every text whole."}

    hypothesis_only: bool = False
    """Hide the premise in training and scoring, as a baseline that reveals artefacts."""
    class_weights: Literal["none", "balanced"] = "none"
    """`balanced` gives every class the same total weight in the loss."""
    inverse_regularization: float | None = Field(default=None, ge=1e-6, le=1e6)
    """The C of logistic regression. By default, each run chooses C using its training rows."""

    def columns_read(self, text_columns: tuple[str, ...]) -> tuple[str, ...]:
        """Return those of a set's text columns that the model sees."""
        return text_columns[-1:] if self.hypothesis_only else text_columns


class TfidfRecipe(LinearRecipe):
    description = "a logistic regression on TF-IDF features"
    backend = "seedwise.backends.linear.backend:TfidfBackend"
    runner = "seedwise.backends.linear.tfidf_runner:TfidfRunner"


class EmbeddingsRecipe(LinearRecipe, PretrainedRecipe):
    description = "a logistic regression on sentence embeddings"
    backend = "seedwise.backends.linear.embeddings_backend:EmbeddingsBackend"
    runner = "seedwise.backends.linear.embeddings_runner:EmbeddingsRunner"
    unhashed = {"extra_train", "pretrained", "revision"}
    needs_torch = True
    shares_torch_work = True
    memory_advice = "lower `train_rows` or `max_length`"
    unsupported = {
        Feature.WINDOWS: "it embeds each text in one piece. Raise `max_length` in the study file.",
    }

    max_length: int | None = Field(default=None, gt=2)
    """The most tokens in each text. Default: the encoder's limit."""
    prefix: str | None = None
    """Text to put before each input. Default: the encoder's default prompt, or `"query: "` for
    E5."""

    @model_validator(mode="after")
    def _require_encoder(self) -> Self:
        if not self.pretrained:
            raise ValueError(
                "the model needs an encoder, as in "
                '`pretrained = "sentence-transformers/all-MiniLM-L6-v2"`'
            )
        return self
