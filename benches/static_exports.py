"""Export small PyTorch models with fixed sizes, for `shapes.py`: python benches/static_exports.py DIR [NAME...]

Writes NAME.EXPORTER.bBATCH.onnx, and NAME.npz with inputs of other sizes and PyTorch's results for them.
"""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from torch import nn
from torch.nn import functional

# The batch, and the length or the side of an image in steps of 4.
EXPORTED_LENGTH = 12
OTHER_SIZES = [(3, 12), (5, 12), (1, 7), (1, 16), (3, 7), (2, 16)]
EXPORTERS: dict[str, dict[str, Any]] = {
    "script": {"dynamo": False, "opset_version": 17, "do_constant_folding": True},
    "script-unfolded": {"dynamo": False, "opset_version": 14, "do_constant_folding": False},
    "dynamo": {"dynamo": True, "optimize": True, "external_data": False, "verbose": False},
    "dynamo-unfolded": {"dynamo": True, "optimize": False, "external_data": False, "verbose": False},
}


class Composed(nn.Module):  # type: ignore[misc]
    """A function of the module and its inputs, with the layers that it uses."""

    def __init__(self, compute: Callable[..., Any], **layers: Any) -> None:
        super().__init__()
        self.compute = compute
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, *inputs: Any) -> Any:
        return self.compute(self, *inputs)


def images(batch: int, length: int) -> list[Any]:
    return [torch.randn(batch, 3, 4 * length, 4 * length)]


def sequences(batch: int, length: int) -> list[Any]:
    return [torch.randn(batch, length, 16)]


def tokens(batch: int, length: int) -> list[Any]:
    return [
        torch.randint(3, 50, (batch, length)),
        (torch.arange(length) < length - torch.arange(batch)[:, None]).long(),
    ]


def classify(net: Any, x: Any) -> Any:
    pooled = functional.adaptive_avg_pool2d(net.conv(x).relu(), 1)
    return net.linear(pooled.view(x.size(0), -1))


def shuffle(net: Any, x: Any) -> Any:
    y = net.conv(x)
    batch, channels, height, width = y.shape
    y = y.view(batch, 2, channels // 2, height, width).transpose(1, 2).reshape(batch, channels, height, width)
    left, right = y.chunk(2, 1)
    return functional.pixel_shuffle(functional.group_norm(left * right, 2), 2)


def segment(net: Any, x: Any) -> Any:
    skip = net.first(x)
    up = functional.interpolate(net.down(skip), size=skip.shape[2:], mode="bilinear")
    return net.last(torch.cat([skip, up], 1))


def detect(net: Any, x: Any) -> Any:
    fine = net.fine(x)
    levels = [level.view(x.size(0), 2, 4, -1).permute(0, 3, 1, 2).flatten(1, 2) for level in (fine, net.coarse(fine))]
    boxes, scores = torch.cat(levels, 1).split([3, 1], 2)
    return boxes * scores.sigmoid()


def attend_causally(net: Any, x: Any) -> Any:
    batch, length, _ = x.shape
    x = x + net.positions(torch.arange(length))
    q, k, v = (it.reshape(batch, length, 4, 4).transpose(1, 2).reshape(-1, length, 4) for it in net.qkv(x).chunk(3, 2))
    scores = torch.bmm(q, k.transpose(1, 2)) + torch.full((length, length), -1e9).triu(1)
    return torch.bmm(scores.softmax(-1), v).view(batch, 4, length, 4).transpose(1, 2).reshape(batch, length, 16)[:, -1]


def language_model(kind: str, **options: Any) -> Any:
    sizes = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = transformers.AutoConfig.for_model(kind, max_position_embeddings=32, use_cache=False, **sizes, **options)
    model = transformers.AutoModel.from_config(config)
    return Composed(lambda net, ids, mask: net.model(input_ids=ids, attention_mask=mask)[0], model=model)


def conv(inputs: int, outputs: int, stride: int = 1) -> Any:
    return nn.Conv2d(inputs, outputs, 3, stride, 1)


MODELS: dict[str, tuple[Callable[[], Any], Callable[[int, int], list[Any]]]] = {
    "classifier": (lambda: Composed(classify, conv=conv(3, 8, 2), linear=nn.Linear(8, 5)), images),
    "shuffle": (lambda: Composed(shuffle, conv=conv(3, 8, 2)), images),
    "unet": (lambda: Composed(segment, first=conv(3, 4, 2), down=conv(4, 4, 2), last=conv(8, 2)), images),
    "detector": (lambda: Composed(detect, fine=conv(3, 8, 2), coarse=conv(8, 8, 2)), images),
    "vit": (lambda: timm.models.VisionTransformer(48, 16, num_classes=5, embed_dim=16, depth=2, num_heads=4), images),
    "swin": (lambda: timm.models.SwinTransformer(48, 4, 3, 5, "avg", 8, (2, 2), (2, 2), window_size=3), images),
    "encoder": (
        lambda: Composed(lambda net, x: net.layer(x), layer=nn.TransformerEncoderLayer(16, 4, 32, 0, batch_first=True)),
        sequences,
    ),
    "attention": (
        lambda: Composed(lambda net, x: net.layer(x, x, x)[0], layer=nn.MultiheadAttention(16, 4, batch_first=True)),
        sequences,
    ),
    "lstm": (
        lambda: Composed(lambda net, x: net.layer(x)[0], layer=nn.LSTM(16, 8, 2, batch_first=True, bidirectional=True)),
        sequences,
    ),
    "gru": (lambda: Composed(lambda net, x: net.layer(x)[1][-1], layer=nn.GRU(16, 12, batch_first=True)), sequences),
    "causal": (lambda: Composed(attend_causally, positions=nn.Embedding(32, 16), qkv=nn.Linear(16, 48)), sequences),
    "bert": (lambda: language_model("bert", intermediate_size=32), tokens),
    "gpt2": (lambda: language_model("gpt2", bos_token_id=1, eos_token_id=2), tokens),
    "llama": (lambda: language_model("llama", intermediate_size=32, num_key_value_heads=2), tokens),
}


def export(folder: Path, name: str) -> None:
    torch.manual_seed(0)
    build, draw = MODELS[name]
    model = build().eval()
    names = ["x", "mask"][: len(draw(1, 1))]
    arrays = {}
    for batch, length in OTHER_SIZES:
        inputs = draw(batch, length)
        try:
            arrays[f"{batch},{length},y"] = model(*inputs).detach().numpy()
        except AssertionError:  # The model takes images of one size only.
            continue
        arrays |= {f"{batch},{length},{key}": value.numpy() for key, value in zip(names, inputs, strict=True)}
    np.savez(folder / f"{name}.npz", **arrays)
    for exporter, options in EXPORTERS.items():
        for batch in [1, 2] if exporter == "script" else [1]:
            path = folder / f"{name}.{exporter}.b{batch}.onnx"
            try:
                torch.onnx.export(model, tuple(draw(batch, EXPORTED_LENGTH)), path, input_names=names, **options)
            except Exception as error:
                print(f"PyTorch cannot export {path.name}: {str(error)[:100]}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for chosen in sys.argv[2:] or MODELS:
        export(Path(sys.argv[1]), chosen)
