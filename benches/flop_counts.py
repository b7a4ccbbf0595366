"""Compares `count-costs` with PyTorch's `FlopCounterMode` on real models: `python benches/flop_counts.py MODELS`.

`MODELS` is the folder that `benches/models.py` fills. The PyTorch models have the same architectures, and no weights.
"""

import sys
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

import tensorcell as tc


def resnet50() -> tuple[Any, dict[str, Any]]:
    return timm.create_model("resnet50"), {"x": torch.empty(2, 3, 224, 224)}


def vit() -> tuple[Any, dict[str, Any]]:
    config = transformers.ViTConfig(num_labels=1000, attn_implementation="eager")
    return transformers.ViTForImageClassification(config), {"pixel_values": torch.empty(2, 3, 224, 224)}


def minilm() -> tuple[Any, dict[str, Any]]:
    config = transformers.BertConfig(
        hidden_size=384, num_hidden_layers=6, intermediate_size=1536, attn_implementation="eager"
    )
    tokens = {name: torch.zeros(2, 128, dtype=torch.int64) for name in ("input_ids", "token_type_ids")}
    return transformers.BertModel(config, add_pooling_layer=False), tokens


def main(folder: Path) -> bool:
    agree = True
    for build in (resnet50, vit, minilm):
        with torch.device("meta"):
            module, inputs = build()
        with FlopCounterMode(display=False) as counter:
            module.eval()(**inputs)
        stored = sum(tensor.numel() for tensor in module.state_dict().values() if tensor.is_floating_point())
        expected = (counter.get_total_flops(), stored)
        model = tc.load(folder / f"{build.__name__}.onnx")
        # All of a model's inputs have one shape.
        shapes = {port.name: next(iter(inputs.values())).shape for port in model.inputs}
        totals = model.analyze(shapes=shapes).totals
        found = (totals["flops"], totals["parameters"])
        print(f"{build.__name__}: FLOPs and parameters are {found}; PyTorch has {expected}")
        agree &= found == expected
    return agree


if __name__ == "__main__":
    sys.exit(0 if main(Path(sys.argv[1])) else 1)
