"""Dispatch on users' classes."""

import abc
import gc
import re
import threading
import typing
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.typing import NDArray

import tensorcell as tc
from dispatch_table import our_answers
from tensorcell import ops

X = np.float32([1, 2])


@tc.dispatchable
@dataclass
class Masked:
    values: object = None
    mask: object = None


@pytest.fixture
def register():
    """Like `dispatch_for`, for the length of a test."""
    done = set()

    def register(operator, target, **checkers):
        done.add((operator, tc.dispatch_for(operator, **checkers)(target)))
        return target

    yield register
    for operator, target in done:
        operator.unregister(target)


def answer(*arguments):
    try:
        return ops.abs(*arguments)
    except tc.Error:
        return "default"


def test_the_table_of_calls():
    assert [(row, found) for row, found in our_answers() if found != row[3]] == []


def test_a_target_calls_operators_in_turn_on_arrays_and_variables():
    @tc.dispatch_for(ops.add, a=Masked | np.ndarray, b=Masked | np.ndarray)
    def masked_add(a, b):
        a, b = (each if isinstance(each, Masked) else Masked(each, True) for each in (a, b))
        return Masked(ops.add(a.values, b.values), ops.and_(a.mask, b.mask))

    total = ops.add(X, Masked(X, np.array([True, False])))
    assert (total.values.tolist(), total.mask.tolist()) == ([2, 4], [True, False])
    built = ops.add(Masked(tc.var("x"), True), X).values
    assert tc.Session(tc.Model(built)).run(None, {"x": X})[0].tolist() == [2, 4]
    assert re.fullmatch(r"<operator add\(a, b\)\n  \(a: Masked \| ndarray, b: .*\) -> .*masked_add>", repr(ops.add))
    ops.add.unregister(masked_add)
    assert repr(ops.add) == "<operator add(a, b)>"
    with pytest.raises(tc.Error, match="is not a target of add"):
        ops.add.unregister(masked_add)
    with pytest.raises(tc.Error, match="no target matches, and add's b is a Masked"):
        ops.add(X, Masked())


@pytest.mark.parametrize(
    "annotation",
    [
        list[Masked | np.ndarray],
        typing.List[typing.Union[Masked, NDArray[np.float32]]],  # noqa: UP006, UP007
        typing.Optional[list["Masked | np.ndarray"]],  # noqa: UP045
        typing.Annotated[typing.Sequence[Masked | np.ndarray], "note"],
        "tuple[Masked | np.ndarray, ...]",
        list[np.ndarray] | list[typing.Any],
    ],
)
def test_annotations_are_checkers(register, annotation):
    def target(inputs: annotation, axis: typing.Any) -> "Undefined":  # noqa: F821
        return axis

    register(ops.concat, target)
    assert ops.concat([X, Masked()], axis=7) == 7
    assert ops.concat([X, X], 0).tolist() == [1, 2, 1, 2]


def test_text_may_name_a_local_class():
    @tc.dispatchable
    class Local:
        pass

    @tc.dispatch_for(ops.abs)
    def target(x: "Local"):
        return "local"

    assert ops.abs(Local()) == "local"
    ops.abs.unregister(target)


def test_a_target_gets_canonical_arguments_with_defaults(register):
    register(ops.softmax, lambda input, axis=5: axis, input=Masked)
    assert [ops.softmax(Masked()), ops.softmax(axis=0, input=Masked())] == [-1, 0]
    register(ops.sub, lambda b, a: (a, b), a=Masked)
    assert ops.sub(Masked(), 2) == (Masked(), 2)
    register(ops.elu, lambda *args: args, x=Masked)
    register(ops.celu, lambda **kwargs: kwargs, x=Masked)
    assert (ops.elu(x=Masked()), ops.celu(Masked())) == ((Masked(), 1.0), {"x": Masked(), "alpha": 1.0})
    register(ops.reduce_sum, lambda data, *, keepdims: keepdims, data=Masked)
    assert ops.reduce_sum(Masked(), noop_with_empty_axes=False) == 1
    with pytest.raises(tc.Error, match="takes no axes"):
        ops.reduce_sum(Masked(), [0])


def test_ambiguous_targets_are_named(register):
    def left(a: Masked, b): ...
    def right(a, b: Masked): ...
    def apart(a: Masked, b: int): ...

    for target in (left, right, apart):
        register(ops.mul, target)
    with pytest.raises(tc.Error, match=r"\(a: Masked\) -> \S*left, \(b: Masked\) -> \S*right; "):
        ops.mul(Masked(), Masked())


@pytest.mark.parametrize(
    ("operator", "checkers", "target", "message"),
    [
        (np.add, {"a": Masked}, None, "takes an operator"),
        (ops.add, {"x": Masked}, None, "add has no parameter 'x'; its parameters are a, b"),
        (ops.add, {"a": Masked}, lambda x, y: 0, "has the parameter 'x', but the operator's are a, b"),
        (ops.add, {"a": Masked}, lambda a: 0, "lacks the parameter 'b'"),
        (ops.add, {}, lambda a, b: 0, "has no checkers"),
        (ops.add, {"a": 3}, lambda a, b: 0, "a checker is a class"),
        (ops.add, {"a": dict[str, Masked]}, lambda a, b: 0, "a checker is a class"),
        (ops.add, {"a": "Missing"}, lambda a, b: 0, "cannot be evaluated"),
        (ops.add, {"a": Masked}, 3, "has no signature"),
    ],
)
def test_bad_registrations(operator, checkers, target, message):
    with pytest.raises(tc.Error, match=message):
        tc.dispatch_for(operator, **checkers)(target)
    assert repr(ops.add) == "<operator add(a, b)>"


def test_classes_that_come_and_go_are_checked_again_and_not_kept_alive(register):
    register(ops.abs, lambda x: "masked", x=Masked)
    addresses, reused = {}, 0
    for number in range(300):
        is_masked = number % 3 == 0
        cls = type("Passing", (Masked,) if is_masked else (), {})
        assert answer(cls()) == ("masked" if is_masked else "default")
        reused += addresses.get(id(cls), is_masked) != is_masked
        addresses[id(cls)], alive = is_masked, weakref.ref(cls)
        del cls
        gc.collect(1)
        assert alive() is None or (gc.collect() and alive() is None)
    assert reused


def test_the_cache_is_bounded(register):
    register(ops.abs, lambda x: "masked", x=Masked)
    sizes = []
    for cls in [type("Many", (Masked,), {}) for _ in range(2500)]:
        assert ops.abs(cls()) == "masked"
        sizes.append(ops.abs._cached_classes())
    assert max(sizes) == 1024


def test_unregistering_releases_classes():
    cls = tc.dispatchable(type("Passing", (), {}))
    target = tc.dispatch_for(ops.abs, x=cls)(lambda x: "passing")
    assert ops.abs(cls()) == "passing"
    ops.abs.unregister(target)
    alive = weakref.ref(cls)
    del cls
    gc.collect()
    assert alive() is None


def test_later_declarations_count(register):
    late, virtual, base = type("Late", (), {}), type("Virtual", (), {}), abc.ABCMeta("Base", (), {})
    register(ops.abs, lambda x: "matched", x=late | tc.dispatchable(base))
    assert [answer(late()), answer(virtual())] == ["default"] * 2
    tc.dispatchable(late)
    assert [answer(late()), answer(virtual())] == ["matched", "default"]
    base.register(virtual)
    assert answer(virtual()) == "matched"


def test_targets_and_subclass_checks_may_reenter(register):
    class Asking(type):
        def __subclasscheck__(cls, other):
            return other is not np.ndarray and ops.abs(-X).tolist() == [1, 2] and other is Masked

    def once(x):
        ops.abs.unregister(once)
        return answer(x)

    tc.dispatch_for(ops.abs, x=Asking("Asks", (), {}))(once)
    assert ops.abs(Masked()) == "default"


def test_threads_call_while_others_register(register):
    register(ops.abs, lambda x: "masked", x=Masked)
    start = threading.Barrier(4)

    def work(number):
        start.wait()
        for _ in range(200):
            cls = tc.dispatchable(type("Own", (), {}))
            target = tc.dispatch_for(ops.abs, x=cls)(lambda x: number)
            assert (ops.abs(cls()), ops.abs(Masked()), ops.abs(-X).tolist()) == (number, "masked", [1, 2])
            ops.abs.unregister(target)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert repr(ops.abs).count("->") == 1
