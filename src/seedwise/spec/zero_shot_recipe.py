"""The recipe of a zero-shot classifier, and its default templates.

A run's id hashes its template's text, so any change to the defaults makes users repeat their runs.
"""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from seedwise.spec.recipe import Feature, PretrainedRecipe

Method = Literal["nli", "similarity"]
LABEL = "{label}"
# An NLI model needs a whole statement. For a sentence encoder, every further word dilutes the
# class's own words. Five is the fewest that gets no caution, and each one scores every row again.
TEMPLATE_COUNT = 5
DEFAULT_TEMPLATES: dict[Method, tuple[str, ...]] = {
    "nli": (
        "This text is about {label}.",
        "This example is {label}.",
        "The topic is {label}.",
        "This is a case of {label}.",
        "The writer is talking about {label}.",
    ),
    "similarity": (
        "{label}",
        "About {label}",
        "Topic: {label}",
        "Category: {label}",
        "This is about {label}.",
    ),
}
# Cosine similarities are multiplied by this before the softmax. It is the default scale of
# sentence-transformers' contrastive loss, and is not fitted to any data here.
SIMILARITY_SCALE = 20


class ZeroShotRecipe(PretrainedRecipe):
    description = "a zero-shot classifier"
    backend = "seedwise.backends.zero_shot.backend:ZeroShotBackend"
    runner = "seedwise.backends.zero_shot.runner:ZeroShotRunner"
    unsupported = {
        Feature.SIZES: "it is not trained. Remove the key; the other models keep their sizes.",
        Feature.SEARCH: (
            "picking the best template would hide how much the wording matters. List every "
            "wording in `templates`, or define a model for each setting."
        ),
        Feature.VARY: "it is not trained, so no seed changes it.",
        Feature.BIAS_MODEL: "it is not trained on folds of the rows. Name a model that is trained.",
        Feature.WINDOWS: "it reads each text in one piece. Raise its `max_length` instead.",
        Feature.EXPORT: "it has no weights of its own. Label rows with `seedwise predict`.",
    }
    # A run's id holds that run's one template, and the values that the checkpoint's files decide.
    unhashed = {"templates", "pretrained", "revision", "method", "outputs", "max_length"}
    needs_torch = True
    memory_advice = "use a smaller model or a lower max_length"

    templates: list[str] | None = Field(default=None, min_length=1)
    """Sentences with `{label}`, which stands for a class's description or name. Each is one run.
    Default: five built-in templates."""
    method: Method | None = None
    """`nli` scores a hypothesis for each class. `similarity` compares embeddings. Default: detected
    from the checkpoint."""
    outputs: list[str] | None = None
    """An NLI checkpoint's classes in output order, if it does not name them."""
    max_length: int | None = Field(default=None, gt=0)
    """The most tokens in an input. Default: the checkpoint's limit."""
    precision: Literal["auto", "float32", "bf16", "fp16"] = "auto"
    """As for a transformer. `similarity` always uses float32."""

    @field_validator("templates")
    @classmethod
    def _check_templates(cls, templates: list[str] | None) -> list[str] | None:
        given = templates or []
        for number, template in enumerate(given):
            if LABEL not in template:
                raise ValueError(
                    f"the template {template!r:.60} lacks {LABEL}. Write {LABEL} where the class "
                    f'goes, as in "This text is about {LABEL}."'
                )
            if template in given[:number]:
                raise ValueError(
                    f"template {number} repeats template {given.index(template)}, and would count "
                    "twice. Remove one"
                )
        return templates

    @model_validator(mode="after")
    def _require_checkpoint(self) -> Self:
        if not self.pretrained:
            raise ValueError(
                'the model needs `pretrained = "HUB_NAME_OR_FOLDER"`: an NLI checkpoint such as '
                "cross-encoder/nli-deberta-v3-xsmall, or a sentence encoder such as "
                "sentence-transformers/all-MiniLM-L6-v2"
            )
        if self.outputs and self.method == "similarity":
            raise ValueError('`outputs` is for method = "nli". Remove `outputs` or `method`')
        return self

    @classmethod
    def needs_training_set(cls, given: object) -> bool:
        return False
