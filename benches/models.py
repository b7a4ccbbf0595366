"""Fetch or export the real models: python benches/models.py DIR

Writes minilm.onnx, resnet18.onnx and resnet50.onnx, and leaves alone those that are there.
"""

import os
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import timm
import torch
from huggingface_hub import hf_hub_download


def download(repo: str, file: str, path: Path) -> None:
    shutil.copyfile(hf_hub_download(repo, file), path)


def export(name: str, path: Path) -> None:
    """As the exporter leaves it: nothing folded, and a free batch size."""
    torch.onnx.export(
        timm.create_model(name, pretrained=True).eval(),
        (torch.zeros(1, 3, 224, 224),),
        path,
        input_names=["x"],
        dynamic_axes={"x": {0: "batch"}},
        opset_version=17,
        do_constant_folding=False,
        dynamo=False,
    )


RECIPES: dict[str, Callable[[Path], None]] = {
    "minilm": partial(download, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "resnet18": partial(export, "resnet18.a1_in1k"),
    "resnet50": partial(export, "resnet50.a1_in1k"),
}


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in RECIPES.items():
        path = folder / f"{name}.onnx"
        if not path.exists():
            unfinished = path.with_suffix(".part")
            make(unfinished)
            unfinished.replace(path)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
