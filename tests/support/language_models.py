"""Small random language models, made without a download, and the plainest way to score them."""

import json
from functools import cache

import numpy as np
from support.models import generated

TEMPLATE = (
    "{{ bos_token }}{% for turn in messages %}<turn>{{ turn.role }}\n{{ turn.content }}</s>\n"
    "{% endfor %}{% if add_generation_prompt %}<turn>assistant\n{% endif %}"
)
# To these tokenizers each answer has several tokens, and two start with the same one.
ANSWERS = {"entailment": "Follows", "neutral": "Open", "contradiction": "Fails"}
TEXTS = ["Given: {premise}\nThen: {hypothesis}\nSo:", "{hypothesis}? We know: {premise} Verdict:"]
PROMPTS = [{"text": text, "answers": ANSWERS} for text in TEXTS]
# The names of the published weight files.
QWEN3_5_SHARDS = "model.safetensors-0000{}-of-00002.safetensors"
GPT_OSS_SHARDS = "model-0000{}-of-00001.safetensors"  # counted from 0, up to the last number

_CAUSAL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
_CAUSAL |= {"intermediate_size": 48, "num_key_value_heads": 1, "initializer_range": 0.2}
KINDS = {
    "llama": _CAUSAL,
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 2, "initializer_range": 0.2},
    "mistral": _CAUSAL | {"sliding_window": 12},
    "gemma2": _CAUSAL | {"sliding_window": 12, "head_dim": 16, "final_logit_softcapping": 2.0},
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 2, "initializer_range": 0.2},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
    "t5": {"d_model": 32, "d_ff": 48, "d_kv": 16, "num_layers": 2, "num_heads": 2}
    | {"decoder_start_token_id": 0},
    "bart": {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "init_std": 0.2}
    | {"encoder_attention_heads": 2, "decoder_attention_heads": 2},
}
_HEADS = _CAUSAL | {"head_dim": 16}
_MAMBA2 = {"mamba_n_heads": 4, "mamba_d_head": 16, "mamba_d_state": 8, "mamba_chunk_size": 16}
_QWEN3_5 = _HEADS | {"layer_types": ["linear_attention", "full_attention"]}
_QWEN3_5 |= {"linear_key_head_dim": 8, "linear_value_head_dim": 8}
_QWEN3_5 |= {"linear_num_key_heads": 2, "linear_num_value_heads": 2}
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
_VISION |= {"num_attention_heads": 2, "image_size": 28, "patch_size": 14}
_QWEN_VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
_QWEN_VISION |= {"out_hidden_size": 32}
FAMILIES = {
    "qwen3_5": {"text_config": _QWEN3_5, "vision_config": _QWEN_VISION},
    "lfm2": _CAUSAL | {"layer_types": ["conv", "full_attention"]},
    "falcon_h1": _HEADS | _MAMBA2 | {"mamba_d_ssm": 64},
    "granitemoehybrid": _CAUSAL
    | _MAMBA2
    | {"layer_types": ["mamba", "attention"], "num_local_experts": 2}
    | {"shared_intermediate_size": 16},
    "jamba": _CAUSAL | {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 2},
    "gpt_oss": _HEADS | {"num_local_experts": 2, "num_experts_per_tok": 1, "sliding_window": 40},
    "gpt_neo": {"hidden_size": 32, "num_layers": 2, "num_heads": 2, "window_size": 30}
    | {"attention_types": [[["global", "local"], 1]], "initializer_range": 0.2},
    "mistral3": {"text_config": _HEADS, "vision_config": _VISION},
    "llava": {"text_config": _HEADS, "vision_config": _VISION},
    "gemma3": {"text_config": _HEADS, "vision_config": _VISION, "mm_tokens_per_image": 4},
    "qwen3_vl": {"text_config": _HEADS, "vision_config": _QWEN_VISION},
    "t5gemma": {"encoder": _HEADS, "decoder": _HEADS, "initializer_range": 0.2},
}
_TEXT_PARTS = ("text_config", "encoder", "decoder")


@cache
def _pieces():
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    pieces = Tokenizer(models.BPE())
    pieces.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    pieces.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=500,
        special_tokens=["<pad>", "<s>", "</s>", "<turn>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    pieces.train_from_iterator(generated()["train"]["premise"], trainer)
    return pieces.to_str()


def tiny_language_model(folder, kind="llama", template=TEMPLATE, **settings):
    import torch
    import transformers
    from tokenizers import Tokenizer, processors

    pieces = Tokenizer.from_str(_pieces())
    pieces.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=pieces, pad_token="<pad>", bos_token="<s>", eos_token="</s>"
    )
    tokenizer.chat_template = template
    ids = {"vocab_size": len(tokenizer), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    settings = (KINDS | FAMILIES)[kind] | settings
    nested = {key: ids | settings[key] for key in _TEXT_PARTS if key in settings}
    outer = {} if "text_config" in nested else ids
    config = transformers.AutoConfig.for_model(kind, **outer | settings | nested)
    torch.manual_seed(0)
    _maker(config).from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def in_shards(folder, pattern):
    """Splits the weights into two files with an index. `pattern` takes a shard's number."""
    from safetensors.torch import load_file, save_file

    weights = load_file(folder / "model.safetensors")
    files = {name: pattern.format(number % 2) for number, name in enumerate(weights)}
    for file in set(files.values()):
        shard = {name: weights[name].clone() for name in weights if files[name] == file}
        save_file(shard, folder / file, {"format": "pt"})
    (folder / "model.safetensors").unlink()
    index = {"metadata": {}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


def prompted(folder, **settings):
    return {"architecture": "prompted", "pretrained": str(folder), "prompts": PROMPTS} | settings


def _maker(config):
    import transformers

    if hasattr(config, "vision_config"):
        return transformers.AutoModelForImageTextToText
    is_pair = config.is_encoder_decoder
    return transformers.AutoModelForSeq2SeqLM if is_pair else transformers.AutoModelForCausalLM


def loaded(folder):
    import transformers

    config = transformers.AutoConfig.from_pretrained(folder)
    return _maker(config).from_pretrained(folder, dtype="float32").eval()


def plain_scores(folder, texts, answers, opening="<s>"):
    """[texts, answers], from transformers' own loss: no cache, no batch, none of seedwise."""
    import torch
    import transformers

    tokenizer, model = transformers.AutoTokenizer.from_pretrained(folder), loaded(folder)

    def ids(text, special=False):
        return tokenizer(text, add_special_tokens=special, return_tensors="pt")["input_ids"]

    def score(text, answer):
        if model.config.is_encoder_decoder:
            given, labels = ids(text, special=True), ids(answer)
        else:
            given = ids(opening + text + answer)
            labels = given.clone()
            labels[0, : ids(opening + text).shape[1]] = -100
        with torch.no_grad():
            loss = model(input_ids=given, labels=labels, use_cache=False).loss
        return -loss.item() * (labels != -100).sum().item()

    return np.array([[score(text, answer) for answer in answers] for text in texts])


def summed_scores(folder, texts, answers):
    """`plain_scores`, summed over the spellings of answers that are given capitalised."""

    def summed(answer):
        spellings = [gap + s for gap in ("", " ") for s in (answer, answer.lower(), answer.upper())]
        return np.logaddexp.reduce(plain_scores(folder, texts, spellings), axis=1)

    return np.column_stack([summed(answer) for answer in answers])


def tuned_scores(folder, prompting, pairs, engine="auto", device="cpu", **settings):
    """seedwise's [pairs, answers], and the engine that it took."""
    from seedwise.models.prompted.questions import PromptTokenizer
    from seedwise.spec.recipe import complete
    from seedwise.spec.study import ComputeSpec
    from seedwise.training.inference import join_batches
    from seedwise.training.prompting import Prompter

    recipe = complete({"architecture": "prompted", "pretrained": str(folder)} | settings)
    tokenizer = PromptTokenizer("model", folder, recipe.max_length)
    questions = tokenizer.questions(prompting, prompting.forms[0], pairs)
    prompter = Prompter(folder, recipe, ComputeSpec(engine=engine), device)
    return join_batches(list(prompter.log_likelihoods(questions))), prompter.engine


def prompting_of(text=TEXTS[0], answers=ANSWERS, examples=(), chat=False, descriptions=None):
    from seedwise.store.prompt_records import Prompting

    shown = [dict(zip(("premise", "hypothesis", "label"), e, strict=True)) for e in examples]
    form = {"text": text, "answers": answers}
    form |= {} if descriptions is None else {"descriptions": descriptions}
    return Prompting(forms=[form], examples=shown, chat=chat)
