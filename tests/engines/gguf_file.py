"""Writes a small Hugging Face Llama as a GGUF file, in float32."""

import json

import gguf
import numpy as np
from transformers import AutoConfig
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from trunkline.inference.checkpoints import Tensors

_LAYER = {
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}


def write_gguf(folder, path, custom_tokens=gguf.TokenType.USER_DEFINED):
    """Converters differ in the type that they give to `<custom_token_N>`."""
    config, writer = AutoConfig.from_pretrained(folder), gguf.GGUFWriter(path, "llama")
    theta = config.rope_parameters["rope_theta"]
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_rope_freq_base(theta)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    _add_vocabulary(writer, folder, config.vocab_size, custom_tokens)

    # The file holds RoPE's scaling as a divisor for each frequency.
    unscaled = theta ** -(np.arange(0, config.head_dim, 2) / config.head_dim)
    scaled = ROPE_INIT_FUNCTIONS["llama3"](config, "cpu")[0].numpy()
    writer.add_tensor("rope_freqs.weight", (unscaled / scaled).astype(np.float32))
    names = {"token_embd": "model.embed_tokens", "output_norm": "model.norm", "output": "lm_head"}
    for n in range(config.num_hidden_layers):
        names |= {f"blk.{n}.{ours}": f"model.layers.{n}.{its}" for ours, its in _LAYER.items()}
    tensors = Tensors(str(folder), "model", "np")
    for name, source in names.items():
        weight = tensors(f"{source}.weight")
        if name.endswith(("attn_q", "attn_k")):  # it rotates neighbours, not a head's two halves
            order = np.arange(len(weight)).reshape(-1, 2, config.head_dim // 2).transpose(0, 2, 1)
            weight = weight[order.ravel()]
        writer.add_tensor(f"{name}.weight", weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _add_vocabulary(writer, folder, size, custom_tokens):
    spec = json.loads((folder / "tokenizer.json").read_text())
    tokens = {id_: (text, gguf.TokenType.NORMAL) for text, id_ in spec["model"]["vocab"].items()}
    for token in spec["added_tokens"]:
        kind = gguf.TokenType.CONTROL if token["special"] else custom_tokens
        tokens[token["id"]] = (token["content"], kind)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("llama-bpe")
    writer.add_token_list([tokens[id_][0] for id_ in range(size)])
    writer.add_token_types([int(tokens[id_][1]) for id_ in range(size)])
    writer.add_token_merges(["Ā Ā"])  # there must be one, and no text has two NULs
    writer.add_bos_token_id(128_000)
    writer.add_eos_token_id(128_009)
    writer.add_add_bos_token(True)
