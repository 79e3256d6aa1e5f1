"""python smollm2_to_gguf.py FOLDER FILE: write a SmolLM2 checkpoint as an 8-bit GGUF file, for llama.cpp.

llama.cpp's own converter takes any model, but needs its source tree and PyTorch. This needs only the `gguf` package.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np

EIGHT_BITS = gguf.GGMLQuantizationType.Q8_0


def weights(file):
    """Each tensor of a safetensors file of bfloat16, which is the upper half of a float32."""
    data = np.memmap(file, np.uint8, "r")
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(bytes(data[8:start])).items():
        if name != "__metadata__":
            assert entry["dtype"] == "BF16", f"{name} is {entry['dtype']}, and only BF16 can be read."
            first, last = (start + offset for offset in entry["data_offsets"])
            yield (
                name,
                (data[first:last].view(np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"]),
            )


def interleaved(matrix, heads):
    """The checkpoint rotates each head's first half against its second. llama.cpp rotates neighbouring rows."""
    rows = np.arange(len(matrix)).reshape(heads, 2, -1).transpose(0, 2, 1)
    return matrix[rows.ravel()]


def add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)


def add_tokenizer(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids, special = tokenizer["model"]["vocab"], {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types([gguf.TokenType.CONTROL if n in special else gguf.TokenType.NORMAL for n in range(len(ids))])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def main(folder, target):
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama", use_temp_file=True)
    add_shape(writer, config)
    add_tokenizer(writer, folder)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in weights(folder / "model.safetensors"):
        if heads := rotated.get(name.split(".")[-2]):
            tensor = interleaved(tensor, heads)
        name = names.get_name(name, try_suffixes=[".weight"])
        if tensor.ndim == 1:
            writer.add_tensor(name, tensor)
        else:
            writer.add_tensor(name, gguf.quantize(tensor, EIGHT_BITS), raw_dtype=EIGHT_BITS)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
