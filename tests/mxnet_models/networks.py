"""Whole networks, as Gluon and the older Module interface build them. It runs in MXNet's environment."""

import mxnet as mx
import numpy as np
from mxnet.gluon import nn, rnn

S = mx.sym
rng = np.random.default_rng(0)
# One of each family in Gluon's vision zoo.
ZOO = [
    *("alexnet", "densenet121", "inceptionv3", "mobilenet1.0", "mobilenetv2_1.0", "resnet18_v1", "resnet50_v1"),
    *("resnet18_v2", "resnet50_v2", "squeezenet1.0", "squeezenet1.1", "vgg11", "vgg11_bn"),
]


def traced(layers, data):
    """The symbol that Gluon exports for these layers."""
    net = nn.HybridSequential()
    net.add(*layers)
    return net(S.var("data")), {"data": np.asarray(data, np.float32)}


def words(vocabulary, *shape):
    return rng.integers(0, vocabulary, shape)


def vision(name):
    side = 299 if name.startswith("inception") else 224
    return traced([mx.gluon.model_zoo.vision.get_model(name)], rng.standard_normal((1, 3, side, side)))


def recurrent(layer, vocabulary=20, width=6, batch=2, steps=7):
    layers = [nn.Embedding(vocabulary, width), layer, nn.Dropout(0.5), nn.Dense(3, flatten=False)]
    return traced(layers, words(vocabulary, batch, steps))


def bag(vocabulary, width, batch, steps):
    mean = nn.HybridLambda(lambda f, x: f.mean(x, axis=1))
    layers = [nn.Embedding(vocabulary, width), mean, nn.Dense(width, activation="relu"), nn.Dense(4)]
    return traced(layers, words(vocabulary, batch, steps))


def convolutional():
    layers = [nn.Conv2D(4, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(3, 2, ceil_mode=True)]
    return traced([*layers, nn.Flatten(), nn.Dense(5)], rng.standard_normal((2, 3, 8, 8)))


def unrolled(cell):
    outputs, states = cell.unroll(3, S.Embedding(S.var("data"), input_dim=9, output_dim=4), merge_outputs=True)
    return S.Group([outputs, *states]), {"data": words(9, 2, 3).astype(np.float32)}


def classifier():
    net = S.BatchNorm(S.var("data"), name="bn_data")
    net = S.Pooling(S.tanh(S.Convolution(net, kernel=(3, 3), num_filter=4, name="conv")), kernel=(2, 2), stride=(2, 2))
    net = S.SoftmaxOutput(S.FullyConnected(S.Flatten(net), num_hidden=5, name="fc"), name="softmax")
    return net, {"data": rng.standard_normal((2, 1, 8, 8)).astype(np.float32)}


def perceptron():
    net = S.FullyConnected(S.relu(S.FullyConnected(S.var("data"), num_hidden=6)), num_hidden=3)
    return S.SoftmaxOutput(net, name="softmax"), {"data": rng.standard_normal((2, 5)).astype(np.float32)}


def language_model():
    outputs, data = unrolled(mx.rnn.FusedRNNCell(4, num_layers=2))
    scores = S.FullyConnected(S.Reshape(outputs[0], shape=(-1, 4)), num_hidden=9)
    return S.SoftmaxOutput(scores, S.Reshape(S.var("softmax_label", shape=(2, 3)), shape=(-1,)), name="softmax"), data


def joined_state():
    """Cells of one's own often join the state to the input."""
    joined = S.concat(S.FullyConnected(S.var("data"), num_hidden=2), S.zeros((0, 3)), dim=1)
    return S.FullyConnected(joined, num_hidden=3), {"data": rng.standard_normal((4, 5)).astype(np.float32)}


def on_features(cell):
    """No operator states how many axes the input has."""
    outputs, _ = cell.unroll(3, S.var("data"), merge_outputs=True)
    return outputs, {"data": rng.standard_normal((2, 3, 4)).astype(np.float32)}


def multiplied_state():
    """A cell that is written with `dot`."""
    state, weight = S.zeros((0, 4)), S.var("weight", shape=(4, 4))
    for step in S.split(S.var("data"), 3, squeeze_axis=True):
        state = S.tanh(S.dot(state, weight) + state + step)
    return state, {"data": rng.standard_normal((2, 3, 4)).astype(np.float32)}


def called_twice():
    """The two calls share their weights, their statistics and their nodes' names."""
    block = nn.HybridSequential()
    block.add(nn.Conv2D(3, 1), nn.BatchNorm(), nn.Activation("tanh"))
    return block(block(S.var("data")) + 1), {"data": rng.standard_normal((2, 3, 4, 4)).astype(np.float32)}


def summed():
    net = S.FullyConnected(S.sum(S.var("data"), axis=1), num_hidden=5)
    return net, {"data": rng.standard_normal((2, 3, 4)).astype(np.float32)}


def detector():
    """A single-shot detector with its preprocessing."""
    image = S.image.normalize(S.image.to_tensor(S.var("data")), mean=0.5, std=0.25)
    features = S.relu(S.Convolution(image, kernel=(3, 3), stride=(2, 2), num_filter=4), name="features")

    def head(width):
        return S.Convolution(features, kernel=(1, 1), num_filter=3 * width).transpose((0, 2, 3, 1)).flatten()

    scores = S.softmax(head(4).reshape((0, -1, 4))).transpose((0, 2, 1))
    anchors = S.contrib.MultiBoxPrior(features, sizes=(0.4, 0.6), ratios=(1, 2))
    found = S.contrib.box_nms(S.contrib.MultiBoxDetection(scores, head(4), anchors), 0.3, topk=10, id_index=0)
    return found, {"data": rng.integers(0, 256, (2, 9, 7, 3)).astype(np.float32)}


SMALL = {
    "convolutional": convolutional,
    "bidirectional": lambda: recurrent(rnn.LSTM(5, layout="NTC", bidirectional=True, input_size=6)),
    "gru": lambda: recurrent(rnn.GRU(5, 2, layout="NTC", input_size=6)),
    "projected": lambda: recurrent(rnn.LSTM(5, 2, layout="NTC", bidirectional=True, input_size=6, projection_size=3)),
    "bag": lambda: bag(20, 6, 2, 7),
    "lstm_cell": lambda: unrolled(rnn.LSTMCell(5)),
    "gru_cell": lambda: unrolled(rnn.GRUCell(5)),
    "bidirectional_cell": lambda: unrolled(rnn.BidirectionalCell(rnn.LSTMCell(2), rnn.RNNCell(3))),
    "module_cell": lambda: unrolled(mx.rnn.LSTMCell(5)),
    "classifier": classifier,
    "perceptron": perceptron,
    "language_model": language_model,
    "joined_state": joined_state,
    "lstm_on_features": lambda: on_features(mx.rnn.LSTMCell(5)),
    "gru_on_features": lambda: on_features(rnn.BidirectionalCell(rnn.GRUCell(2), rnn.ZoneoutCell(rnn.RNNCell(3), 0.5))),
    "multiplied_state": multiplied_state,
    "called_twice": called_twice,
    "summed": summed,
    "detector": detector,
}
LARGE = {
    **{name: lambda name=name: vision(name) for name in ZOO},
    "lstm": lambda: recurrent(rnn.LSTM(256, 2, layout="NTC", input_size=256), 10_000, 256, 8, 64),
    "embedding": lambda: bag(50_000, 128, 64, 100),
}
