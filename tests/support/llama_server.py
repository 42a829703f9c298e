"""A real `llama-server` on loopback, serving a checkpoint of the Llama family."""

import json
import secrets
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

import pytest
import requests
from support.clusters import until


def write_gguf(folder, path):
    """In float32, for a checkpoint with SmolLM's byte-level tokenizer."""
    import gguf
    import transformers
    from safetensors.torch import load_file

    config = transformers.AutoConfig.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer.convert_ids_to_tokens(range(config.vocab_size))
    kinds = dict.fromkeys(tokenizer.added_tokens_encoder, gguf.TokenType.CONTROL)
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer = gguf.GGUFWriter(path, "llama")
    for key, value in {
        "block_count": config.num_hidden_layers,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "feed_forward_length": config.intermediate_size,
        "head_count": config.num_attention_heads,
        "head_count_kv": config.num_key_value_heads,
        "layer_norm_rms_eps": config.rms_norm_eps,
        "rope_freq_base": config.rope_parameters["rope_theta"],
        "tokenizer_model": "gpt2",
        "tokenizer_pre": "smollm",
        "token_list": tokens,
        "token_types": [kinds.get(token, gguf.TokenType.NORMAL) for token in tokens],
        "token_merges": [" ".join(pair) for pair in merges],
        "bos_token_id": config.bos_token_id,
        "eos_token_id": config.eos_token_id,
        "add_bos_token": False,
        "chat_template": tokenizer.chat_template,
    }.items():
        getattr(writer, f"add_{key}")(value)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in load_file(folder / "model.safetensors").items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # transformers pairs each head's two halves for rotation, and llama.cpp neighbours.
            weight = (
                weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
            )
        writer.add_tensor(names.get_name(name, [".weight"]), weight.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def require_llama_server():
    if not shutil.which("llama-server"):
        pytest.skip("needs llama-server, as conda-forge's llama.cpp has it; `.ci/run` installs it")


@contextmanager
def llama_server(folder, scratch):
    """Yields its address and the key that it asks for."""
    write_gguf(folder, model := scratch / "model.gguf")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, key = free.getsockname()[1], secrets.token_hex()
    url, log = f"http://127.0.0.1:{port}", scratch / "llama-server.log"
    options = f"--host 127.0.0.1 --port {port} --api-key {key} -t 1 -c 2048 --offline"
    with log.open("w") as output:
        command = ["llama-server", "-m", model, *options.split()]
        process = subprocess.Popen(command, stdout=output, stderr=output)

    def is_up():
        assert process.poll() is None, log.read_text()
        with suppress(requests.ConnectionError):
            return requests.get(f"{url}/health", timeout=10).ok

    try:
        until(is_up)
        yield f"{url}/v1", key
    finally:
        process.kill()
        process.wait()
        model.unlink()
