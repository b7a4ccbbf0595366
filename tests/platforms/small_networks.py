"""Small models that reach each family of kernels that differs between CPUs. No size is a multiple of a vector's."""

import numpy as np
import onnx

from oracle import model_from, signed


def floats(*shape):
    return np.random.default_rng(shape).normal(0, 0.2, shape).astype(np.float32)


def levels(dtype, *shape):
    """Signed bytes keep to seven bits, since onnxruntime's sums saturate on CPUs without VNNI."""
    return np.random.default_rng(shape).integers(*((0, 256) if dtype == np.uint8 else (-64, 64)), shape).astype(dtype)


def convolutions():
    graph = """net (float[1,3,37,35] x) => (float[1,10] y, float[1,5,?,?] up) {
        a = Conv<pads=[1,1,1,1], strides=[2,2]>(x, first, bias)
        b = BatchNormalization(a, scale, bias, bias, scale)  c = Relu(b)
        d = Conv<pads=[1,1,1,1]>(c, square)  e = Add(d, c)  f = HardSwish(e)
        g = Conv<group=35, pads=[2,2,2,2]>(f, depthwise)  h = Conv(g, pointwise)
        i = MaxPool<kernel_shape=[3,3], strides=[2,2]>(h)  up = ConvTranspose<strides=[2,2]>(i, spread)
        j = GlobalAveragePool(i)  k = Flatten(j)  y = Gemm<transB=1>(k, last) }"""
    weights = {"first": floats(35, 3, 3, 3), "bias": floats(35), "square": floats(35, 35, 3, 3), "scale": (35,)}
    weights |= {"depthwise": floats(35, 1, 5, 5), "pointwise": floats(70, 35, 1, 1), "spread": floats(70, 5, 3, 3)}
    return model_from(graph, **weights, last=floats(10, 70)), {"x": signed(1, 3, 37, 35)}


def transformer():
    graph = """net (float[2,19,54] x) => (float[2,19,54] y, float[2,54,19] turned) {
        n = LayerNormalization(x, scale, bias)
        q0 = MatMul(n, wq)  q1 = Reshape(q0, heads)  q = Transpose<perm=[0,2,1,3]>(q1)
        k0 = MatMul(x, wk)  k1 = Reshape(k0, heads)  k = Transpose<perm=[0,2,3,1]>(k1)
        v1 = Reshape(n, heads)  v = Transpose<perm=[0,2,1,3]>(v1)
        s0 = MatMul(q, k)  s1 = Mul(s0, quarter)  s = Softmax(s1)
        a0 = MatMul(s, v)  a1 = Transpose<perm=[0,2,1,3]>(a0)  a = Reshape(a1, whole)
        f0 = MatMul(a, wide)  f1 = Gelu(f0)  f2 = MatMul(f1, narrow)  f = Add(f2, bias)  y = Add(f, x)
        turned = Transpose<perm=[0,2,1]>(y) }"""
    weights = {"scale": (54,), "bias": floats(54), "wq": floats(54, 54), "wk": floats(54, 54).T.copy()}
    weights |= {"wide": floats(54, 131), "narrow": floats(131, 54), "quarter": np.array(0.25, np.float32)}
    shapes = {"heads": np.array([2, 19, 3, 18]), "whole": np.array([2, 19, 54])}
    return model_from(graph, opset=20, ir_version=9, **weights, **shapes), {"x": signed(2, 19, 54)}


def elements():
    graph = """net (float[67,71] x)
        => (float[67,71] y, int32[67,71] whole, float[67] sums, int64[67] best, float[67,71] half) {
        a = Mul(x, row)  b = Tanh(a)  c = Sigmoid(x)  d = Greater(b, c)  e = Erf(a)  f = Sin(x)  g = Where(d, e, f)
        h = Exp(g)  i = Sqrt(h)  j = Log(i)  y = Max(j, b)
        k = Round(a)  whole = Cast<to=6>(k)  sums = ReduceSum<keepdims=0>(y, one)  best = ArgMax<axis=1, keepdims=0>(x)
        l = Cast<to=10>(x)  half = Cast<to=1>(l) }"""
    return model_from(graph, row=(71,), one=np.array([1])), {"x": signed(67, 71)}


def recurrent():
    graph = "net (float[5,3,11] x) => (float[5,1,3,13] y) { y = LSTM<hidden_size=13>(x, w, r) }"
    return model_from(graph, w=floats(1, 52, 11), r=floats(1, 52, 13)), {"x": signed(5, 3, 11)}


def quantized():
    graph = """net (uint8[1,21,9,11] bytes, float[7,200] x)
        => (int32[1,21,9,37] product, int32[1,19,7,9] filtered, float[7,75] y) {
        product = MatMulInteger(bytes, columns, zero)  filtered = ConvInteger(bytes, filters, zero)
        y = com.microsoft.MatMulNBits<K=200, N=75, bits=4, block_size=32>(x, nibbles, scales) }"""
    weights = {"columns": levels(np.int8, 11, 37), "filters": levels(np.uint8, 19, 21, 3, 3), "scales": (75, 7)}
    model = model_from(graph, **weights, zero=np.array(120, np.uint8), nibbles=levels(np.uint8, 75, 7, 16))
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model, {"bytes": levels(np.uint8, 1, 21, 9, 11), "x": signed(7, 200)}


def constants():
    """The host's kernels fold these."""
    graph = """net (float[9,33] x) => (float[9,33] y) {
        a = MatMul(left, right)  b = Cos(a)  c = Exp(b)  d = Pow(c, a)  e = Softmax(d)  y = Mul(x, e) }"""
    return model_from(graph, left=floats(9, 50), right=floats(50, 33)), {"x": signed(9, 33)}


NETWORKS = {make.__name__: make for make in [convolutions, transformer, elements, recurrent, quantized, constants]}
