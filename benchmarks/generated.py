"""Models and sets that need no download. A step's time depends on shapes, not on meaning."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

_SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
_WORDS = 50_261  # with those, RoBERTa's vocabulary
# Rows, and the mean and sd of a pair's log length in tokens. MNLI's are fitted to its matched
# validation split, which averages 40 tokens; SNLI's are rough.
_SETS = {"mnli": (16_000, 3.58, 0.46), "snli": (16_000, 3.2, 0.3)}
_LABELS = ["entailment", "neutral", "contradiction"]
_FAMILIES = {  # as RoBERTa and DeBERTa-v3 have them
    "roberta": {"vocab_size": 50_265, "max_position_embeddings": 514, "type_vocab_size": 1},
    "deberta-v2": {"vocab_size": 128_100, "relative_attention": True, "position_buckets": 256}
    | {"pos_att_type": ["p2c", "c2p"], "share_att_key": True, "norm_rel_ebd": "layer_norm"}
    | {"position_biased_input": False},
}


def write_sets(folder: Path, share: float) -> None:
    """A folder for SEEDWISE_DATA, in which generated pairs go by two real sets' names."""
    draw, tables = np.random.default_rng(0), []
    folder.mkdir()
    for name, (rows, mean, sd) in _SETS.items():
        pairs = []
        for length in draw.lognormal(mean, sd, int(share * rows)).clip(8, 128).astype(int):
            words = [f"w{number}" for number in draw.integers(_WORDS, size=length - 4)]
            cut = 2 * len(words) // 3
            pairs.append([" ".join(words[:cut]), " ".join(words[cut:])])
        frame = pd.DataFrame(pairs, columns=["premise", "hypothesis"])
        frame.assign(label=draw.choice(_LABELS, len(frame))).to_csv(folder / name, index=False)
        tables.append(f'[data.{name}]\ntrain = "{name}"\n')
    (folder / "data.toml").write_text("".join(tables), encoding="utf-8")


def write_model(folder: Path, family: str, layers: int, width: int) -> None:
    """A classifier with random weights, and a tokenizer of whole words."""
    import tokenizers
    import transformers

    tokens = [*_SPECIAL, *(f"w{number}" for number in range(_WORDS))]
    model = tokenizers.models.WordLevel({token: i for i, token in enumerate(tokens)}, "<unk>")
    words = tokenizers.Tokenizer(model)
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    words.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>")
    tokenizer.save_pretrained(folder)
    config = transformers.AutoConfig.for_model(
        family,
        num_hidden_layers=layers,
        hidden_size=width,
        num_attention_heads=width // 64,
        intermediate_size=4 * width,
        pad_token_id=1,
        id2label=dict(enumerate(_LABELS)),
        **_FAMILIES[family] | ({"pooler_hidden_size": width} if family == "deberta-v2" else {}),
    )
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)


if __name__ == "__main__":
    out, size = Path(sys.argv[1]), sys.argv[2]
    write_sets(out / "data", 1 if size == "base" else 0.05)
    for name in _FAMILIES:
        write_model(out / f"{name}-{size}", name, *((12, 768) if size == "base" else (2, 64)))
