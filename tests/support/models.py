"""Small random checkpoints, made without a download."""

import re
from functools import cache

from seedwise.data.generated import generate

SMALL_BERT = "google/bert_uncased_L-2_H-128_A-2"
MINILM = "cross-encoder/nli-MiniLM2-L6-H768"
SMOL, FLAN = "HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small"

_SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
_SIZES |= {"intermediate_size": 64, "max_position_embeddings": 260, "initializer_range": 0.1}
_EXTRAS = {
    "bert": {},
    "roberta": {"type_vocab_size": 1},
    "xlm-roberta": {"type_vocab_size": 1},
    "albert": {"embedding_size": 16, "num_hidden_layers": 4, "num_hidden_groups": 2},
    "distilbert": {"hidden_dim": 64},
    "electra": {"embedding_size": 16},
    "modernbert": {"cls_token_id": 2, "sep_token_id": 3, "bos_token_id": 2, "eos_token_id": 3}
    | {"local_attention": 8, "num_hidden_layers": 3},
    "deberta-v2": {"relative_attention": True, "position_buckets": 16, "share_att_key": True}
    | {"pos_att_type": ["p2c", "c2p"], "norm_rel_ebd": "layer_norm"}
    | {"position_biased_input": False},
    "mpnet": {},  # only transformers implements it
}
# Each is a `model_type` with other settings.
VARIANTS = {
    "deberta-v2:conv": {"conv_kernel_size": 3, "conv_act": "gelu", "pooler_dropout": 0.1},
    "deberta-v2:absolute": {"position_biased_input": True, "type_vocab_size": 2},
    "electra:wide": {"embedding_size": 32},
    "modernbert:mean": {"classifier_pooling": "mean"}
    | dict.fromkeys(["attention_bias", "mlp_bias", "norm_bias", "classifier_bias"], True),
}


@cache
def generated():
    return generate()


def _tokenizer(kind):
    import transformers

    frame = generated()["train"]
    text = " ".join([*frame["premise"], *frame["hypothesis"]]).lower()
    words = sorted(set(re.findall(r"\w+|\S", text)))
    if kind == "albert":
        pieces = ["<pad>", "<unk>", "[CLS]", "[SEP]", "[MASK]", ".", *(f"▁{w}" for w in words)]
        return transformers.AlbertTokenizer(vocab=[(piece, -1.0) for piece in pieces])
    if "roberta" in kind:
        letters = [*map(chr, range(33, 127)), "Ġ"]
        pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *letters]
        return transformers.RobertaTokenizer(vocab={p: i for i, p in enumerate(pieces)}, merges=[])
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    return transformers.BertTokenizer(vocab={piece: i for i, piece in enumerate(pieces)})


def tiny_checkpoint(folder, kind="bert", labels=None, seed=0, **sizes):
    """A bare encoder, or with `labels` a classifier. It knows the words of the demo's pairs."""
    import torch
    import transformers

    sizes, kind = VARIANTS.get(kind, {}) | sizes, kind.partition(":")[0]
    tokenizer = _tokenizer(kind)
    settings = _SIZES | _EXTRAS[kind] | sizes | {"pad_token_id": tokenizer.pad_token_id}
    if kind == "deberta-v2":
        settings["pooler_hidden_size"] = settings["hidden_size"]
    if labels:
        settings["id2label"] = dict(enumerate(labels))
    config = transformers.AutoConfig.for_model(
        kind, **{"vocab_size": len(tokenizer) + 7} | settings
    )
    torch.manual_seed(seed)
    maker = transformers.AutoModelForSequenceClassification if labels else transformers.AutoModel
    model = maker.from_config(config)
    for weight in model.parameters():  # so that a swapped norm or a dropped bias would show
        if weight.ndim == 1:
            weight.data += 0.05 * torch.randn_like(weight)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def as_pickled(folder):
    """Leaves the checkpoint with only `pytorch_model.bin`."""
    import torch
    from safetensors.torch import load_file

    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    return folder
