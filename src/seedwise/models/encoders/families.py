"""The encoders that we run on packed tokens. A new one is a short file, and one line here."""

import json
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from seedwise.spec.network_recipes import TransformerRecipe

if TYPE_CHECKING:
    from seedwise.models.encoders.packed import PackedEncoder
    from seedwise.models.network import Blueprint

# Maps a checkpoint's `model_type` to our module and class.
FAMILIES = {
    "bert": "bert:Bert",
    "roberta": "bert:Roberta",
    "xlm-roberta": "bert:XlmRoberta",
    "albert": "bert:Albert",
    "distilbert": "distilbert:DistilBert",
    "electra": "electra:Electra",
    "deberta-v2": "deberta:Deberta",
    "modernbert": "modernbert:ModernBert",
}
# The self-check named "transformer" tests BERT. Each family outside bert.py has a separate check.
SELF_CHECK_FAMILIES = [name for name, path in FAMILIES.items() if not path.startswith("bert:")]


def stored_config(tokenizer_folder: Path) -> dict[str, Any]:
    """Read the config.json that was saved with the tokenizer. It has every default filled in."""
    return dict(json.loads((tokenizer_folder / "config.json").read_bytes()))


def find_encoder_family(config: dict[str, Any]) -> "type[PackedEncoder] | None":
    """Return our class for this model, or None if only transformers implements the model."""
    if config.get("model_type") not in FAMILIES:
        return None
    family: type[PackedEncoder] = resolve_name(f"{__package__}.{FAMILIES[config['model_type']]}")
    return family if family.implements(config) else None


def build(blueprint: "Blueprint[TransformerRecipe]") -> "PackedEncoder":
    """Build our packed encoder for the blueprint's model family."""
    family = find_encoder_family(stored_config(blueprint.tokenizer_folder))
    assert family is not None
    return family(blueprint)


def run_config(blueprint: "Blueprint[TransformerRecipe]") -> dict[str, Any]:
    """Return the stored configuration, with the run's labels and dropout."""
    config, dropout = stored_config(blueprint.tokenizer_folder), blueprint.recipe.dropout
    for settings in (config, config.get("text_config") or {}):
        for key, value in settings.items():
            is_rate = ("dropout" in key or key.endswith("pdrop")) and not isinstance(value, bool)
            if dropout is not None and is_rate and isinstance(value, int | float):
                settings[key] = dropout
    for stale in ("_name_or_path", "num_labels", "_num_labels", "torch_dtype"):
        config.pop(stale, None)
    return dict(
        config,
        id2label=dict(enumerate(blueprint.labels)),
        label2id={label: i for i, label in enumerate(blueprint.labels)},
        problem_type="single_label_classification",
        dtype="float32",
    )
