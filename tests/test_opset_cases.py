"""ONNX's node cases, converted down as far as they go and up again. Each keeps its results or is refused by name.

`make test` takes a seeded sample, and `make test-opsets` all of them.
"""

import bisect
import copy
import os
import random
import re

import ml_dtypes
import numpy as np
import onnx
import onnx.version_converter
import pytest

import tensorcell as tc
from opset_conversion import NEWEST, convert, in_onnxruntime, in_reference, opset_of
from test_onnx_cases import CASES, assert_matches, named, operators_within

OLDEST = 7
SAMPLE_SIZE = 60
RANDOM = re.compile("test_(bernoulli|training_dropout(?!_zero_ratio))")
# Where GELU is 1e-4, onnxruntime's `Tanh` puts it off by 3e-7, and `atol` is 1e-7. It does not run the original.
BEYOND_ONNXRUNTIME = {"test_geglu_tanh", "test_geglu_tanh_expanded"}

CHOSEN = [case for case in CASES if opset_of(case.model)]
if not os.environ.get("TENSORCELL_ALL_OPSET_CASES"):
    CHOSEN = random.Random(0).sample(CHOSEN, SAMPLE_SIZE)


def with_constant_parameters(model, feeds):
    """Every input but the first as an initializer, as real models have their axes, pads and scales."""
    model = copy.deepcopy(model)
    model.ir_version = max(model.ir_version, 4)
    frozen = [port for port in model.graph.input[1:] if port.type.HasField("tensor_type")]
    model.graph.initializer.extend(onnx.numpy_helper.from_array(feeds[port.name], port.name) for port in frozen)
    names = {port.name for port in frozen}
    for port in frozen:
        model.graph.input.remove(port)
    return model, {name: value for name, value in feeds.items() if name not in names}


def plain(output):
    if isinstance(output, list | None):
        return output
    array = np.asarray(output)
    return array.astype(object) if array.dtype.kind == "U" else array


def attempt(runtime, model, feeds):
    """None if the runtime lacks the opset, a kernel or an element type."""
    try:
        return runtime(model, feeds)
    except Exception:  # the runtimes' errors share no type
        return None


class Trial:
    def __init__(self, case, model, feeds):
        self.case = case
        self.model = model
        self.feeds = feeds
        self.source = opset_of(model)
        self.runtimes = [in_reference] if case.name in BEYOND_ONNXRUNTIME else [in_onnxruntime, in_reference]
        self.stored = list(named(case.model.graph.output, case.data_sets[0][1]).values())

    def assert_same(self, got, want):
        for own, expected in zip(got, want, strict=True):
            if RANDOM.match(self.case.name):
                assert (own.shape, own.dtype) == (expected.shape, expected.dtype)
            else:
                assert isinstance(own, list) == isinstance(expected, list)
                if getattr(expected, "dtype", None) == ml_dtypes.float8_e4m3fn and own.dtype == np.uint8:
                    own = own.view(expected.dtype)  # onnxruntime returns the bytes
                assert_matches(plain(own), plain(expected), self.case)

    def assert_keeps_results(self, converted):
        """The stored outputs, or those that the original gives where a runtime departs from them."""
        assert list(converted.graph.input) == list(self.model.graph.input)
        for runtime in self.runtimes:
            if (got := attempt(runtime, converted, self.feeds)) is not None:
                try:
                    self.assert_same(got, self.stored)
                except (AssertionError, AttributeError):  # ONNX's evaluator gives an optional as a list
                    if (own := attempt(runtime, self.model, self.feeds)) is None:
                        raise
                    self.assert_same(got, own)
                return
        if not self.case.name.startswith("test_image_decoder"):  # ONNX's evaluator needs Pillow for these
            in_reference(converted, self.feeds)

    def is_converted_by_onnx(self, to):
        try:
            converted = onnx.version_converter.convert_version(self.model, to)
            onnx.checker.check_model(converted, full_check=True)
            self.assert_keeps_results(converted)
        except Exception:  # the converter, the checker and the runtimes share no error type
            return False
        return True

    def refusal(self, to):
        try:
            tc.load(self.model).optimize("convert-opset", options={"to": to})
        except tc.UnsupportedError as error:
            return str(error)
        return None

    def check(self, to):
        """Returns the converted model, unless it is refused."""
        try:
            converted = convert(self.model, to)
        except tc.UnsupportedError as error:
            refusal = str(error)
        else:
            self.assert_keeps_results(converted)
            return converted
        assert any(f"{name} at " in refusal for name in operators_within(self.model.graph)), refusal
        assert not self.is_converted_by_onnx(to), refusal
        return None

    def run(self):
        older = range(OLDEST, self.source)
        refused = bisect.bisect_left(older, True, key=lambda to: self.refusal(to) is None)
        if refused:
            assert not self.check(older[refused - 1])
        if reachable := older[refused:]:
            self.check(random.Random(self.case.name).choice(reachable))
            lowest = self.check(reachable[0])
            self.assert_keeps_results(convert(lowest, self.source))
        for to in {max(self.source, 21), NEWEST} - {self.source}:
            self.check(to)


@pytest.mark.parametrize("case", CHOSEN, ids=lambda case: case.name)
def test_case(case):
    feeds = named(case.model.graph.input, case.data_sets[0][0])
    Trial(case, case.model, feeds).run()
    if len(feeds) > 1 and "_expanded" not in case.name:
        model, feeds = with_constant_parameters(case.model, feeds)
        if case.name != "test_negative_pad_axes":  # ONNX's checker fails on constant axes of int32
            Trial(case, model, feeds).run()
