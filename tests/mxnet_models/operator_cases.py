"""One small symbol for each operator and form. It runs in MXNet's environment."""

import mxnet as mx
import numpy as np

S = mx.sym
x, y, z = S.var("x"), S.var("y"), S.var("z")
rng = np.random.default_rng(0)
CASES = {}


def case(symbol, *inputs):
    """An input is a shape or an array. The variables that are not named x, y or z get random weights."""
    symbol = S.Group(symbol) if isinstance(symbol, list) else symbol
    stem = symbol[0].name.rstrip("0123456789").strip("_")
    number = sum(name.startswith(f"{stem}-") for name in CASES)
    arrays = [rng.standard_normal(each) if isinstance(each, tuple) else each for each in inputs]
    CASES[f"{stem}-{number}"] = symbol, {n: np.asarray(a, np.float32) for n, a in zip("xyz", arrays, strict=False)}


def calls(names, *arguments, **options):
    functions = (getattr(S, name, None) or getattr(S._internal, name) for name in names.split())
    return [function(*arguments, **options) for function in functions]


IMAGE, CUBE, ROWS = (2, 4, 7, 6), (2, 3, 4), (3, 4)
HALVES = np.arange(-6, 6).reshape(ROWS) / 2

# Functions of each element
case(calls("relu sigmoid tanh softsign abs sign exp negative erf sin cos tan arctan sinh cosh arcsinh", x), ROWS)
case(calls("square cbrt rcbrt expm1 degrees radians reciprocal hard_sigmoid identity BlockGrad Dropout", x), ROWS)
case(calls("log sqrt rsqrt log2 log10 log1p arcsin arccos arctanh", x), rng.uniform(0.1, 0.9, ROWS))
case(calls("log1p expm1", x), rng.uniform(-1e-6, 1e-6, ROWS))
case(calls("ceil floor round rint fix trunc logical_not zeros_like ones_like", x), HALVES)
case([S.Activation(x, act_type=kind) for kind in ("relu", "sigmoid", "tanh", "softrelu", "softsign")], IMAGE)
case([S.LeakyReLU(x, act_type=kind, slope=0.1) for kind in ("leaky", "elu", "selu", "gelu", "prelu")], IMAGE)
case(S.LeakyReLU(x, act_type="rrelu")[0], ROWS)
case([S.clip(x, -0.5, 1), S.smooth_l1(x, scalar=2), S.add_n(x, y, x)], ROWS, ROWS)
case([S.Cast(S.Cast(x, dtype=dtype) * 2, dtype="float32") for dtype in ("int32", "int64", "float64")], HALVES)

# Arithmetic
BINARY = "add sub mul div mod maximum minimum hypot equal not_equal greater greater_equal lesser lesser_equal"
BINARY += " logical_and logical_or logical_xor"
case(calls(" ".join(f"broadcast_{name}" for name in BINARY.split()), x, y), HALVES, [[-1.5, 2, 1, 0.5]])
case([x + y, x - y, x * y, x / y, x % y, x > y, x == y, S.maximum(x, y), S.abs(x) ** y], ROWS, ROWS)
case([x + 2, x - 2, 2 - x, x * 0.5, x / 3, x % 2, x % -2, 2.5 % x, x**2, S.pow(2, x), S.maximum(x, 1)], HALVES)
case([2 / x, S.minimum(x, 0), S.hypot(x, 2)], ROWS)
case([x == 1, x != 1, x > 1, x >= 1, x < 1, x <= 1], HALVES)
case(S.Convolution(S.broadcast_sub(x, S.var("mean", shape=(1, 4, 1, 1))), kernel=(1, 1), num_filter=2), IMAGE)

# Windows
case(S.Convolution(x, kernel=(3, 2), stride=(2, 1), pad=(1, 0), dilate=(1, 2), num_filter=6, num_group=2), IMAGE)
case(S.Convolution(x, kernel=(3,), pad=(1,), num_filter=2, no_bias=True), CUBE)
case(S.Convolution(x, kernel=(2, 2, 2), num_filter=2), (1, 2, 3, 4, 3))
case(S.Deconvolution(x, kernel=(3, 3), stride=(2, 2), pad=(1, 1), adj=(1, 0), num_filter=3, no_bias=False), IMAGE)
case(S.Deconvolution(x, kernel=(4, 4), stride=(2, 2), target_shape=(13, 12), num_filter=4, num_group=2), IMAGE)
case(S.Deconvolution(x, kernel=(3,), dilate=(2,), num_filter=2), CUBE)
for convention in ("valid", "full"):
    for kernel, stride, pad in [(3, 2, 0), (3, 2, 1), (2, 2, 0), (2, 1, 1), (3, 3, 1)]:
        window = {"kernel": (kernel,) * 2, "stride": (stride,) * 2, "pad": (pad,) * 2, "pooling_convention": convention}
        pools = [S.Pooling(x, pool_type=kind, **window) for kind in ("max", "avg", "sum")]
        pools += [S.Pooling(x, pool_type="avg", count_include_pad=False, **window)]
        case([*pools, S.Pooling(x, pool_type="lp", p_value=2, **window)], IMAGE)
case(S.Pooling(x, kernel=(2, 2), stride=(2, 2), pad=(1, 1), pool_type="avg", pooling_convention="full"), (1, 2, 6, 4))
case(S.Pooling(x, kernel=(3,), stride=(2,), pooling_convention="full"), (2, 3, 8))
case([S.Pooling(x, global_pool=True, pool_type=kind, p_value=2) for kind in ("max", "avg", "sum", "lp")], IMAGE)
case(S.Pooling(x, kernel=(2, 3), stride=(2, 1), layout="NHWC"), IMAGE)
case(S.UpSampling(x, scale=3, sample_type="nearest"), IMAGE)
for mode in ("concat", "sum"):
    case(S.UpSampling(x, y, scale=2, sample_type="nearest", multi_input_mode=mode), (1, 2, 4, 4), (1, 2, 2, 2))
for scale in (2, 3):
    case(S.UpSampling(x, S.var("w"), scale=scale, sample_type="bilinear", num_filter=4, num_args=2), IMAGE)
case(S.contrib.BilinearResize2D(x, height=9, width=4), IMAGE)
case(S.contrib.BilinearResize2D(x, scale_height=1.5, scale_width=2.0, align_corners=False), IMAGE)
case(S.contrib.BilinearResize2D(x, y, mode="like"), IMAGE, (2, 4, 9, 9))
case([S.contrib.AdaptiveAvgPooling2D(x, output_size=size) for size in (1, 3, (2, 4))], IMAGE)
case(S.ROIPooling(x, y, pooled_size=(2, 2), spatial_scale=0.5), IMAGE, [[0, 0, 0, 8, 8], [1, 2, 4, 10, 12]])

# Layers
case(S.FullyConnected(x, num_hidden=3), CUBE)
case(S.FullyConnected(x, num_hidden=3, flatten=False), CUBE)
case(S.FullyConnected(x, num_hidden=3, no_bias=True), ROWS)
case([S.BatchNorm(x), S.BatchNorm(x, fix_gamma=False, eps=0.1), S.BatchNorm(x, axis=-1, fix_gamma=False)], IMAGE)
case(S.BatchNorm(x, fix_gamma=False), ROWS)
case([S.LayerNorm(x), S.LayerNorm(x, axis=1, eps=0.1), S.InstanceNorm(x), S.GroupNorm(x, num_groups=2)], IMAGE)
case(S.LRN(x, nsize=3, alpha=0.1), IMAGE)
case([S.L2Normalization(x, mode=mode) for mode in ("instance", "channel", "spatial")], IMAGE)
case([*calls("softmax log_softmax softmin", x), S.softmax(x, axis=1, temperature=2.0)], CUBE)
case(S.softmax(x, S.Cast(y, dtype="int32"), use_length=True), CUBE, [[1, 2, 4], [3, 4, 2]])
case([S.SoftmaxOutput(x), S.SoftmaxOutput(x, multi_output=True), S.SoftmaxOutput(x, preserve_shape=True)], CUBE)
case([S.SoftmaxActivation(x), S.SoftmaxActivation(x, mode="channel")], IMAGE)
case(calls("LinearRegressionOutput LogisticRegressionOutput MAERegressionOutput SVMOutput", x), ROWS)

# Shapes
for codes in [(4, 0, -1), (-1,), (-2,), (2, -2), (-2, 1, 1), (-3, 4), (0, -3), (-3, -2), (-4, 1, 2, -2)]:
    case(S.Reshape(x, shape=codes), CUBE)
case([S.Reshape(x, shape=(0, 0, -4, -1, 2)), S.Reshape(x, shape=(-1, 0), reverse=True)], CUBE)
case([S.Reshape(x, shape=(-2, -3), reverse=True), S.Reshape(x, target_shape=(9, 2, 0), keep_highest=True)], CUBE)
case([S.Flatten(x), S.expand_dims(x, axis=-1), S.transpose(x), S.transpose(x, (1, 2, 0)), S.swapaxes(x, 0, 2)], CUBE)
case([S.squeeze(x), S.squeeze(x, axis=1), S.broadcast_to(x, shape=(0, 3, 4, 2))], (2, 1, 4, 1))
case([S.broadcast_axis(x, axis=1, size=3), S.broadcast_like(x, y)], (2, 1, 4), CUBE)
case(S.broadcast_like(x, y, lhs_axes=(1,), rhs_axes=(0,)), (2, 1, 4), ROWS)
case([S.reshape_like(x, y), S.reshape_like(x, y, lhs_begin=0, lhs_end=1, rhs_begin=0, rhs_end=2)], (6, 4), CUBE)
case([S.concat(x, y), S.concat(x, y, dim=-1), S.stack(x, y), S.stack(x, y, axis=-1)], CUBE, CUBE)
case([S.split(x, 2, axis=2), S.split(x, 3, squeeze_axis=True)[1]], CUBE)
case([S.split_v2(x, (1, 3), axis=2), S.split_v2(x, 2, axis=0, squeeze_axis=True)], CUBE)
case([S.slice(x, (0, 1), (1, None)), S.slice(x, (None, -2, 3), (None, None, 0), (None, 1, -2))], CUBE)
case([S.slice(x, (None, 2), (None, -3), (-1, -1)), S.slice_axis(x, -1, 1, None), S.reverse(x, axis=(0, 2))], CUBE)
case([S.slice_like(x, y), S.slice_like(x, y, axes=(-1,))], CUBE, (1, 2, 3))
case([S.Crop(x, y, center_crop=True), S.Crop(x, h_w=(3, 2), offset=(1, 2))], IMAGE, (2, 4, 4, 3))
for mode in ("constant", "edge", "reflect"):
    case(S.pad(x, mode=mode, pad_width=(0, 0, 0, 0, 1, 2, 3, 0), constant_value=2), IMAGE)
case([S.tile(x, (2,)), S.tile(x, (2, 1, 3)), S.repeat(x, 2), S.repeat(x, 3, axis=0)], ROWS)
case([S.depth_to_space(x, 2), S.space_to_depth(x, 2)], (1, 8, 4, 6))
case([S.shape_array(x), S.size_array(x), S.contrib.arange_like(x, 1, 2), S.contrib.arange_like(x, axis=1)], CUBE)
case([S.broadcast_add(x, it) for it in (S.arange(4), S.arange(1, 3, 0.5), S.ones((1, 4)), S.full((3, 1), 2))], ROWS)

# Look-ups
PLACES = [[0, 4], [-1, 2.7], [9, 1]]
case(S.Embedding(x, input_dim=5, output_dim=3), PLACES)
case([S.take(x, y), S.take(x, y, axis=-1, mode="wrap")], CUBE, PLACES)
case([S.pick(x, y), S.pick(x, y, keepdims=True, mode="wrap"), S.one_hot(y, 5, 2, -1)], ROWS, [3, 6, 0])
case(S.gather_nd(x, y), CUBE, [[0, 1, 1], [2, 0, 1]])
case(S.where(x, y, z), HALVES, ROWS, ROWS)
case(S.where(x, y, z), [1, 0, 2], ROWS, ROWS)
case(calls("SequenceMask SequenceLast SequenceReverse", x, y, use_sequence_length=True), (4, 3, 2), [2, 4, 1])
case(calls("SequenceMask SequenceLast", x, y, use_sequence_length=True, axis=1), (3, 4, 2), [2, 4, 1])
case(calls("SequenceMask SequenceLast SequenceReverse", x), CUBE)

# Reductions and matmuls
for options in [{}, {"axis": -1}, {"axis": (0, 2), "keepdims": True}, {"axis": 1, "exclude": True}]:
    case(calls("sum mean prod max min nansum", x, **options), CUBE)
case([S.norm(x), S.norm(x, axis=1), S.norm(x, ord=1, axis=2, keepdims=True)], CUBE)
case([S.argmax(x, axis=1), S.argmin(x, axis=-1, keepdims=True), S.argmax_channel(S.Flatten(x))], CUBE)
case(
    [
        S.topk(x, k=2),
        S.topk(x, ret_typ="value"),
        S.topk(x, axis=1, k=2, ret_typ="both", is_ascend=True),
        S.sort(x),
        S.argsort(x, axis=0),
    ],
    CUBE,
)
case([S.dot(x, y), S.dot(y, x, transpose_a=True, transpose_b=True)], ROWS, (4, 2))
case(S.dot(x, y), CUBE, (4, 2, 3))
case(S.dot(x, y, transpose_a=True, transpose_b=True), CUBE, (3, 5, 2))
case(S.dot(x, y), (4,), (4,))
case([S.batch_dot(x, y, transpose_b=True), S.linalg_gemm2(x, y, transpose_a=True, alpha=2)], CUBE, CUBE)
scores = S.softmax(S.contrib.interleaved_matmul_selfatt_qk(x, heads=2))
case([S.contrib.interleaved_matmul_selfatt_valatt(x, scores, heads=2), S.contrib.div_sqrt_dim(x)], (5, 3, 24))

# The fused RNN
for mode in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
    for layers, directions in [(1, 1), (2, 2)]:
        states = {"state": y, "state_cell": z} if mode == "lstm" else {"state": y}
        options = {"num_layers": layers, "bidirectional": directions == 2, "state_outputs": True}
        case(
            S.RNN(x, mode=mode, state_size=3, **states, **options),
            (5, 2, 4),
            *[(layers * directions, 2, 3)] * len(states),
        )

# Windows past the end of the data. Some are empty, and the clip hides the lowest float that `max` then gives.
for shape, pad in [((2, 3, 9), 0), ((1, 2, 9, 6), 0), ((1, 2, 8, 5), 1), ((1, 1, 6, 5, 8), 0), ((1, 1, 5, 6, 7), 1)]:
    axes = len(shape) - 2
    window = {"kernel": (2,) * axes, "stride": (3,) * axes, "pad": (pad,) * axes, "pooling_convention": "full"}
    pools = [S.Pooling(x, pool_type="avg", count_include_pad=counts, **window) for counts in (True, False)]
    pools += [S.Pooling(x, pool_type="lp", p_value=power, **window) for power in (1, 2, 3)]
    case([*pools, S.clip(S.Pooling(x, pool_type="max", **window), -9, 9)], shape)
SAME = {"kernel": (3,), "stride": (2,), "pad": (0, 0, 0), "pooling_convention": "same", "layout": "NWC"}
case([S.Pooling(x, pool_type=kind, **SAME) for kind in ("max", "avg")], (2, 7, 3))

# Sizes and rounding at their edges
for mode in ("odd_scale", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"):
    case(S.contrib.BilinearResize2D(x, scale_height=1.5, scale_width=2.0, mode=mode), (1, 2, 7, 6))
case(S.contrib.BilinearResize2D(x, height=1, width=3, scale_width=2.0, align_corners=False), IMAGE)
case(S.BilinearSampler(x, y), IMAGE, (2, 2, 3, 4))
case([S.broadcast_add(x, S.arange(1, 3, repeat=2)), S.contrib.arange_like(x, repeat=3)], ROWS)
case([rounded - S.floor(x) for rounded in calls("round rint", x)], [0.49999997, -0.49999997, 8388609, -8388609, 0.5])
case([S.L2Normalization(x), S.clip(x, 1, -0.5)], (6,))

# Images
for shape in (7, 6, 3), (2, 5, 9, 3):
    pixels = rng.integers(0, 256, shape)
    case(S.image.normalize(S.image.to_tensor(x), mean=(0.4, 0.5, 0.6), std=0.25), pixels)
    case(S.image.crop(x, x=1, y=2, width=4, height=3), pixels)
    case([S.image.resize(x, size=(11, 4), interp=interp) for interp in (0, 1, 2)], pixels)
    case([S.image.resize(S.Cast(x, dtype="uint8"), size=size, keep_ratio=True) for size in (4, 13)], pixels)
# MXNet leaves the middle of an odd size unwritten.
case([S.image.flip_left_right(x), S.image.flip_top_bottom(x)], (4, 6, 3))


# Detection
def boxes(*shape):
    """Corners on a coarse grid, so that overlaps meet thresholds exactly. Some boxes are empty or inverted."""
    starts = rng.integers(-1, 3, (*shape, 2))
    return np.concatenate([starts, starts + rng.integers(-1, 5, (*shape, 2))], -1) / 4


def detections(*shape):
    """A class, a score that others share, and a box."""
    return np.concatenate([rng.integers(-1, 3, (*shape, 1)), rng.integers(-1, 8, (*shape, 1)) / 8, boxes(*shape)], -1)


SUPPRESSIONS = [
    {},
    {"id_index": 0, "overlap_thresh": 0.25},
    {"id_index": 0, "overlap_thresh": 0.1, "background_id": 1, "force_suppress": True, "valid_thresh": -1},
    {"topk": 7, "valid_thresh": 0.25, "out_format": "center"},
    {"topk": 100, "in_format": "center", "overlap_thresh": 0.2},
    {"topk": 0},
    {"valid_thresh": 2},
]
for shape in (30,), (2, 30), (2, 2, 9):
    case([S.contrib.box_nms(x, **options) for options in SUPPRESSIONS], detections(*shape))
case(S.contrib.box_nms(x, 0.3, coord_start=1, score_index=0, id_index=5), np.roll(detections(2, 30), -1, -1))
DETECTORS = [
    {},
    {"nms_threshold": 0.25, "force_suppress": True, "clip": False, "variances": (0.2, 0.1, 0.3, 0.4)},
    {"nms_topk": 5, "threshold": 0.5},
    {"nms_threshold": 0, "threshold": 0.5},
]
for spread in 0, 1:
    scores, moves = rng.integers(0, 8, (2, 3, 30)) / 8, rng.normal(0, spread, (2, 120))
    case([S.contrib.MultiBoxDetection(x, y, z, **options) for options in DETECTORS], scores, moves, boxes(1, 30))
PRIORS = [{}, {"sizes": (0.2, 0.9), "ratios": (2, 1, 0.5), "clip": True}, {"steps": (0.1, 0.2), "offsets": (0, 0.3)}]
case([S.contrib.MultiBoxPrior(x, **options) for options in PRIORS], (2, 1, 3, 5))
case([S.contrib.box_decode(x, y), S.contrib.box_decode(x, y, 0.1, 0.2, 0.3, 0.4, 0.1, "corner")], CUBE, boxes(1, 3))
case([S.contrib.box_iou(x, y, format=kind) for kind in ("corner", "center")], boxes(2, 5), boxes(9))
REGIONS = [[0, 0.5, 1, 8, 9], [1, -3, 4, 20, 4.5], [1, 2, 2, 2.25, 13]]
ALIGNMENTS = [{}, {"sample_ratio": 2, "aligned": True}, {"position_sensitive": True}]
case([S.contrib.ROIAlign(x, y, (2, 3), 0.5, **options) for options in ALIGNMENTS], (2, 12, 7, 6), REGIONS)
case(S.ROIPooling(x, y, pooled_size=(2, 3), spatial_scale=0.5), IMAGE, [*REGIONS, [-1, 0, 0, 5, 5], [2, 0, 0, 5, 5]])
DEFORMED = {"kernel": (3, 2), "num_filter": 6, "stride": (2, 1), "pad": (1, 0), "dilate": (1, 2)}
for groups in 1, 2:
    options = {**DEFORMED, "num_group": groups, "num_deformable_group": groups, "no_bias": groups == 2}
    offsets, masks = (2, 12 * groups, 4, 4), (2, 6 * groups, 4, 4)
    case(S.contrib.DeformableConvolution(x, y, **options), IMAGE, offsets)
    case(S.contrib.ModulatedDeformableConvolution(x, y, z, **options), IMAGE, offsets, masks)
