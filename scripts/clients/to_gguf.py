"""Fetch a small Llama-shaped model with SmolLM's tokenizer, and write it for llama.cpp: `to_gguf.py REPOSITORY FILE`.

llama.cpp's own converter needs PyTorch, a download many times the size of the model.
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy
import safetensors
from huggingface_hub import hf_hub_download


def fetch(name: str) -> bytes:
    return Path(hf_hub_download(sys.argv[1], name, local_dir="download")).read_bytes()


def add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    tokenizer = json.loads(fetch("tokenizer.json"))
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(json.loads(fetch("tokenizer_config.json"))["chat_template"])


def add_weights(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, tensor in safetensors.deserialize(fetch("model.safetensors")):
        # A bfloat16 is the upper half of a float32.
        weights = (numpy.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view("<f4").reshape(tensor["shape"])
        if "q_proj" in name or "k_proj" in name:
            # Rotary embedding pairs the two halves of a head in these files, and neighbouring rows in llama.cpp.
            weights = weights.reshape(-1, 2, head_size // 2, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        stored = weights.astype("<f2") if weights.ndim == 2 else weights
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), stored)


def main() -> None:
    config = json.loads(fetch("config.json"))
    writer = gguf.GGUFWriter(sys.argv[2], "llama")
    for add in (add_shape, add_tokenizer, add_weights):
        add(writer, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
