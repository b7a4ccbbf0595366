"""Fetch or export the real models: python benches/models.py DIR [NAME...]

Writes NAME.onnx for each, and leaves alone those that are there. Exports are as the exporter leaves them, with nothing
folded and with dynamic dimensions.
"""

import os
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import onnx
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16

from workloads import PAST, PRESENT, Feeds, continuation, sizes_of


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    """Gives a `transformers` model positional inputs and one output."""

    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *tensors: Any) -> Any:
        return self.model(**dict(zip(self.names, tensors, strict=True)))[0]


class WithPast(torch.nn.Module):  # type: ignore[misc]
    """Gives a decoder its cache as one input and one output for the keys and for the values of each layer."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, attention_mask: Any, position_ids: Any, *past: Any) -> Any:
        cache = transformers.DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
            # `update` has put an empty tensor before them, which the trace would keep.
            cache.layers[layer].keys = keys
            cache.layers[layer].values = values
        result = self.model(input_ids, past_key_values=cache, attention_mask=attention_mask, position_ids=position_ids)
        return result.logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def download(repo: str, file: str, path: Path, _: Feeds) -> None:
    shutil.copyfile(hf_hub_download(repo, file), path)


def in_float16(name: str, path: Path, _: Feeds) -> None:
    """Another of the models, as onnxruntime's converter leaves it."""
    main(path.parent, [name])
    onnx.save(convert_float_to_float16(onnx.load(path.with_name(f"{name}.onnx")), keep_io_types=True), path)


def in_four_bits(name: str, path: Path, _: Feeds) -> None:
    """Another of the models, with its matmuls as onnxruntime's quantiser leaves them."""
    main(path.parent, [name])
    quantizer = MatMulNBitsQuantizer(onnx.load(path.with_name(f"{name}.onnx")), block_size=32, is_symmetric=True)
    quantizer.process()
    onnx.save(quantizer.model.model, path)


def traced(model: Any, path: Path, feeds: Feeds, outputs: list[str] | None = None, **special: dict[int, str]) -> None:
    """Sequences, which have two axes, have a dynamic length. `special` names the dynamic axes of other values."""
    axes = {name: dict(enumerate(["batch", "length"] if it.ndim == 2 else ["batch"])) for name, it in feeds.items()}
    torch.onnx.export(
        model.eval(),
        tuple(map(torch.from_numpy, feeds.values())),
        path,
        input_names=list(feeds),
        output_names=outputs,
        dynamic_axes=axes | special,
        opset_version=17,
        do_constant_folding=False,
        dynamo=False,
    )


def through_dynamo(model: Any, path: Path, feeds: Feeds) -> None:
    """The batch is doubled, since this exporter takes a size of 1 for a fixed one."""
    torch.onnx.export(
        model.eval(),
        tuple(torch.cat([torch.from_numpy(array)] * 2) for array in feeds.values()),
        path,
        input_names=list(feeds),
        dynamic_shapes=(tuple({0: torch.export.Dim("batch")} for _ in feeds),),
        opset_version=23,
        optimize=False,
        external_data=False,
        dynamo=True,
    )


def from_timm(name: str, path: Path, feeds: Feeds) -> None:
    traced(timm.create_model(name, pretrained=True), path, feeds)


def from_transformers(
    kind: str,
    repo: str,
    path: Path,
    feeds: Feeds,
    export: Callable[[Any, Path, Feeds], None] = traced,
    part: str = "",
    **config: Any,
) -> None:
    model = getattr(transformers, kind).from_pretrained(repo, attn_implementation="eager", **config)
    export(FirstOutput(model.get_submodule(part), list(feeds)), path, feeds)


def with_past(repo: str, path: Path, _: Feeds) -> None:
    """Traced on several tokens after several others, so that the trace takes no short cut for a single one."""
    model = transformers.AutoModelForCausalLM.from_pretrained(repo, attn_implementation="eager")
    axes = {"attention_mask": {0: "batch", 1: "total"}, "logits": {0: "batch", 1: "length"}}
    axes |= {name: {0: "batch", 2: "past"} for name in PAST} | {name: {0: "batch", 2: "total"} for name in PRESENT}
    traced(WithPast(model), path, continuation((2, 3, 5)), ["logits", *PRESENT], **axes)


RECIPES: dict[str, Callable[[Path, Feeds], None]] = {
    "resnet18": partial(from_timm, "resnet18.a1_in1k"),
    "resnet50": partial(from_timm, "resnet50.a1_in1k"),
    "minilm": partial(download, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm-int8": partial(download, "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "minilm-q4": partial(in_four_bits, "minilm"),
    "minilm-fp16": partial(in_float16, "minilm"),
    "distilbert": partial(from_transformers, "AutoModel", "distilbert/distilbert-base-uncased"),
    "distilgpt2": partial(from_transformers, "AutoModelForCausalLM", "distilbert/distilgpt2", use_cache=False),
    "distilgpt2-past": partial(with_past, "distilbert/distilgpt2"),
    "vit": partial(from_transformers, "AutoModelForImageClassification", "google/vit-base-patch16-224"),
    "whisper-encoder": partial(from_transformers, "AutoModel", "openai/whisper-tiny", part="encoder"),
    "piper": partial(download, "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "t5-encoder": partial(from_transformers, "T5EncoderModel", "google-t5/t5-small"),
    "dinov2": partial(from_transformers, "AutoModel", "facebook/dinov2-small", export=through_dynamo),
    "wav2vec2": partial(from_transformers, "AutoModelForCTC", "facebook/wav2vec2-base-960h"),
    "detr": partial(from_transformers, "AutoModelForObjectDetection", "facebook/detr-resnet-50"),
    "smollm2": partial(
        from_transformers, "AutoModel", "HuggingFaceTB/SmolLM2-135M-Instruct", use_cache=False, dtype=torch.float32
    ),
    "efficientnet": partial(from_timm, "efficientnet_b0.ra_in1k"),
}


def main(folder: Path, names: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in names or RECIPES:
        path = folder / f"{name}.onnx"
        if not path.exists():
            unfinished = path.with_suffix(".part")
            RECIPES[name](unfinished, sizes_of(name)[0].feeds())
            unfinished.replace(path)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
