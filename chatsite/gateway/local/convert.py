"""Converts a SmolLM2 checkpoint from safetensors to an 8-bit GGUF file, without torch."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from chatsite.gateway.local.source import ModelUnavailable

DESCRIPTION_FILES = ("config.json", "tokenizer_config.json", "tokenizer.json")
WEIGHTS_FILE = "model.safetensors"
Q8_0 = gguf.GGMLQuantizationType.Q8_0
Json = dict[str, Any]


def check_supported(folder: Path) -> None:
    """Other Llama models would convert without an error, and then talk nonsense."""
    config, _, tokenizer = _descriptions(folder)
    steps = [step["type"] for step in (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])]
    if config.get("model_type") != "llama" or config.get("rope_scaling") or steps != ["Digits", "ByteLevel"]:
        raise ModelUnavailable(
            "Only SmolLM2 repositories can be converted. For another model, name a GGUF file."
        )


def convert(folder: Path, target: Path, report: Callable[[float], None]) -> None:
    config, tokenizer_config, tokenizer = _descriptions(folder)
    writer = gguf.GGUFWriter(target, "llama")
    _add_architecture(writer, config)
    _add_tokenizer(writer, config, tokenizer)
    if "chat_template" in tokenizer_config:
        writer.add_chat_template(tokenizer_config["chat_template"])
    _add_tensors(writer, config, folder / WEIGHTS_FILE, report)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _descriptions(folder: Path) -> list[Json]:
    return [json.loads((folder / name).read_bytes()) for name in DESCRIPTION_FILES]


def _add_architecture(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _add_tokenizer(writer: gguf.GGUFWriter, config: Json, tokenizer: Json) -> None:
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType["CONTROL" if token in special else "NORMAL"] for token in tokens])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _add_tensors(writer: gguf.GGUFWriter, config: Json, path: Path, report: Callable[[float], None]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    entries, data = _open_safetensors(path)
    for index, (name, entry) in enumerate(entries.items()):
        report(index / len(entries))
        values = _widened(data, entry)
        if head_count := heads.get(name.split(".")[-2]):
            values = _interleaved_for_rope(values, head_count)
        gguf_name = names.get_name(name, try_suffixes=(".weight",))
        if gguf_name is None:
            raise ModelUnavailable(f"The checkpoint has a tensor that SmolLM2 lacks: {name}.")
        if values.ndim == 1:
            writer.add_tensor(gguf_name, values)
        else:
            writer.add_tensor(gguf_name, gguf.quantize(values, Q8_0), raw_dtype=Q8_0)


def _open_safetensors(path: Path) -> tuple[Json, NDArray[np.uint8]]:
    """The file is a 64-bit length, a JSON index of that length, and the tensors' bytes."""
    content = np.memmap(path, dtype=np.uint8, mode="r")
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    entries = json.loads(content[8:start].tobytes())
    entries.pop("__metadata__", None)
    return entries, content[start:]


def _widened(data: NDArray[np.uint8], entry: Json) -> NDArray[np.float32]:
    if entry["dtype"] != "BF16":
        raise ModelUnavailable(f"Only BF16 weights can be converted, not {entry['dtype']}.")
    begin, end = entry["data_offsets"]
    upper_halves = np.frombuffer(data[begin:end], dtype="<u2").astype(np.uint32)
    return (upper_halves << 16).view(np.float32).reshape(entry["shape"])


def _interleaved_for_rope(values: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Transformers rotates the two halves of a head together; llama.cpp rotates neighbouring pairs."""
    return values.reshape(heads, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
