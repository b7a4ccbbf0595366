"""Converts models between opsets, and judges the results with ONNX's checker and other runtimes."""

import warnings
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

import tensorcell as tc
from oracle import onnxruntime_outputs

NEWEST = onnx.defs.onnx_opset_version()


def opset_of(model: onnx.ModelProto) -> int | None:
    return next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), None)


def convert(model: onnx.ModelProto, to: int, check: bool = False) -> onnx.ModelProto:
    """The result has passed ONNX's checker."""
    converted = tc.load(model).optimize("convert-opset", options={"to": to}, check=check)
    saved = onnx.load_from_string(converted.to_bytes())
    assert opset_of(saved) == to
    onnx.checker.check_model(saved, full_check=True)
    return saved


def in_onnxruntime(model: onnx.ModelProto, feeds: dict[str, Any]) -> list[Any]:
    return list(onnxruntime_outputs(model, feeds).values())


def in_reference(model: onnx.ModelProto, feeds: dict[str, Any]) -> list[Any]:
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return list(ReferenceEvaluator(model).run(None, feeds))
