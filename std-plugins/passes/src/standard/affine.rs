//! A scale and a shift for each channel, folded into the weights and the bias of the layer before them.
//!
//! Only in float32: narrower floats would lose too much in the scaled weights.

use tensorcell_sdk::{Graph, Match, Node, Pattern, Tensor, Value};

use crate::operands::{MAX_COPIED, element_count, is_f32, padded_shape};
use crate::rules::require;

const LAYER: &str = "Conv|ConvTranspose|Gemm|MatMul(_, w:const, b:const?)";
const NORM: &str = "BatchNormalization(y, scale:const, shift:const, mean:const, var:const)";
const ARITHMETIC: &str = "Add|Sub|Mul|Div(y, k:const) or reversed = Sub(k:const, y)";

/// Weights that are scaled by more might overflow where the results do not.
const MAX_SCALE: f64 = 1e12;

pub fn fuse_batch_norm(graph: Graph) {
    fuse(graph, NORM, Affine::normalize, Layer::absorb);
}

pub fn fuse_arithmetic(graph: Graph) {
    fuse(graph, ARITHMETIC, Affine::compute, Layer::absorb);
}

/// Calls `rewrite` for each convolution that is scaled, with the scale of its filters and its new bias.
pub fn scaled_convolutions(graph: Graph, rewrite: impl Fn(Node, Value, Value) -> Option<Value>) {
    let step = |affine: &Affine, found: &Match, layer: &Layer| match found.get("k") {
        // Padding is fused first, into an ordinary convolution.
        _ if layer.kind != Kind::Conv || layer.node.input(0)?.producer().is_some_and(|it| it.operator() == "Pad") => {
            None
        }
        Some(_) => affine.compute(found, layer),
        None => affine.normalize(found, layer),
    };
    fuse(graph, &format!("{NORM} or {ARITHMETIC}"), step, |layer, affine, last| {
        if affine.scales() {
            let shape = [layer.channels as i64];
            let scale = constant(&shape, affine.scale.iter().copied());
            if let Some(new) = rewrite(layer.node, scale, constant(&shape, layer.bias_after(affine))) {
                last.replace_with(new);
            }
        }
    });
}

fn constant(shape: &[i64], elements: impl Iterator<Item = f64>) -> Value {
    let shape = Vec::from_iter(shape.iter().map(|&size| size as u64));
    Graph::current().add_constant(&Tensor::f32(&shape, &Vec::from_iter(elements.map(|x| x as f32))))
}

/// Follows each layer's result through all the nodes that `step` can accumulate, and changes the weights once.
fn fuse(
    graph: Graph,
    follower: &str,
    step: fn(&Affine, &Match, &Layer) -> Option<Affine>,
    absorb: impl Fn(&Layer, &Affine, Value),
) {
    let follower = Pattern::new(follower);
    let next = |y: Value| {
        require(y.use_count() == 1)?;
        follower.match_at(y.consumers().pop().filter(|reader| reader.graph() == graph)?).filter(|found| found["y"] == y)
    };
    for found in graph.matches(LAYER) {
        let result = found.root().output();
        let Some(first) = next(result).map(|found| found.root()) else { continue };
        let is_just_a_bias =
            found.root().operator() == "MatMul" && first.operator() == "Add" && next(first.output()).is_none();
        let Some(layer) = (!is_just_a_bias).then(|| Layer::read(&found)).flatten() else { continue };
        let mut last = result;
        let mut affine = Affine::identity(layer.channels);
        let mut steps = 0;
        while let Some((found, further)) = next(last)
            .and_then(|found| Some((found.root(), step(&affine, &found, &layer).filter(|it| layer.takes(it))?)))
        {
            last = found.output();
            affine = further;
            steps += 1;
        }
        if steps > usize::from(layer.kind == Kind::MatMul && affine.shifts()) {
            absorb(&layer, &affine, last);
        }
    }
}

/// `y * scale + shift`.
struct Affine {
    scale: Vec<f64>,
    shift: Vec<f64>,
    /// Whether folding the nodes removes a vector as long as a bias.
    frees_a_vector: bool,
}

impl Affine {
    fn identity(channels: usize) -> Self {
        Self { scale: vec![1.; channels], shift: vec![0.; channels], frees_a_vector: false }
    }

    fn scales(&self) -> bool {
        self.scale.iter().any(|&scale| scale != 1.)
    }

    fn shifts(&self) -> bool {
        self.shift.iter().any(|&shift| shift != 0.)
    }

    /// This, followed by the scale and the shift that `next` gives for each channel.
    fn then(&self, frees_a_vector: bool, next: impl Fn(usize) -> (f64, f64)) -> Self {
        let both = |channel: usize| {
            let (scale, shift) = next(channel);
            (self.scale[channel] * scale, self.shift[channel] * scale + shift)
        };
        let (scale, shift) = (0..self.scale.len()).map(both).unzip();
        Self { scale, shift, frees_a_vector: self.frees_a_vector || frees_a_vector }
    }

    fn normalize(&self, found: &Match, layer: &Layer) -> Option<Self> {
        let norm = found.root();
        let is_training =
            norm.wiring().outputs.iter().flatten().count() > 1 || norm.attribute("training_mode") == Some(1);
        require(!is_training && layer.axis == 1)?;
        let vector = |name| found.get(name).filter(|v| v.fixed_shape() == Some(vec![layer.channels as i64]))?.floats();
        let scale = vector("scale")?;
        let shift = vector("shift")?;
        let mean = vector("mean")?;
        let var = vector("var")?;
        let epsilon = f64::from(norm.attribute("epsilon").unwrap_or(1e-5f32));
        Some(self.then(true, |channel| {
            let factor = scale[channel] / (var[channel] + epsilon).sqrt();
            (factor, shift[channel] - mean[channel] * factor)
        }))
    }

    fn compute(&self, found: &Match, layer: &Layer) -> Option<Self> {
        let k = layer.per_channel(found["k"])?;
        let step: fn(f64) -> (f64, f64) = match found.root().operator().as_str() {
            "Add" => |k| (1., k),
            "Sub" if found.get("reversed").is_some() => |k| (-1., k),
            "Sub" => |k| (1., -k),
            "Mul" => |k| (k, 0.),
            _ => |k| (1. / k, 0.),
        };
        Some(self.then(layer.is_own_vector(found["k"]), |channel| step(k[channel])))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Conv,
    ConvTranspose,
    Gemm,
    /// It has no bias, so a shift stays an `Add`.
    MatMul,
}

struct Layer {
    node: Node,
    kind: Kind,
    w: Value,
    /// The weight's shape, with the groups of a transposed convolution as an axis of their own.
    grouped: Vec<i64>,
    /// The same, with 1 for each axis that does not count output channels.
    channel_shape: Vec<i64>,
    channels: usize,
    /// The result's rank, and its axis of channels.
    rank: usize,
    axis: usize,
    b: Option<Value>,
    bias: Vec<f64>,
}

impl Layer {
    fn read(found: &Match) -> Option<Self> {
        let node = found.root();
        let w = found["w"];
        let b = found.get("b");
        let mut grouped = w.fixed_shape()?;
        require(is_f32(w) && grouped.len() >= 2 && !grouped.contains(&0))?;
        let (kind, rank, channel_axes) = match node.operator().as_str() {
            "Conv" => (Kind::Conv, grouped.len(), vec![0]),
            "ConvTranspose" => (Kind::ConvTranspose, grouped.len(), vec![0, 2]),
            "Gemm" => (Kind::Gemm, 2, vec![usize::from(node.attribute("transB").unwrap_or(0) == 0)]),
            _ => (Kind::MatMul, node.output().rank().filter(|_| grouped.len() == 2)?, vec![1]),
        };
        if kind == Kind::ConvTranspose {
            let groups =
                Some(node.attribute("group").unwrap_or(1)).filter(|&groups| groups > 0 && grouped[0] % groups == 0)?;
            grouped.splice(..1, [groups, grouped[0] / groups]);
        }
        let size = |(axis, &size): (usize, &i64)| if channel_axes.contains(&axis) { size } else { 1 };
        let channel_shape = Vec::from_iter(grouped.iter().enumerate().map(size));
        let channels = channel_shape.iter().product::<i64>() as usize;
        let axis = if kind == Kind::MatMul { rank.checked_sub(1)? } else { 1 };
        let mut layer =
            Self { node, kind, w, grouped, channel_shape, channels, rank, axis, b, bias: vec![0.; channels] };
        if let Some(b) = b {
            let beta = f64::from(node.attribute("beta").unwrap_or(1f32));
            let bias = if kind == Kind::Gemm { layer.per_channel(b) } else { b.floats() };
            layer.bias = bias.filter(|bias| bias.len() == channels)?.into_iter().map(|bias| beta * bias).collect();
        }
        Some(layer)
    }

    /// A constant's element for each channel, if broadcasting it with the result varies it along no other axis.
    fn per_channel(&self, constant: Value) -> Option<Vec<f64>> {
        let mut shape = padded_shape(constant, self.rank)?;
        let size = shape.remove(self.axis);
        require((size == 1 || size == self.channels as i64) && shape.iter().all(|&size| size == 1))?;
        Some(constant.floats()?.into_iter().cycle().take(self.channels).collect())
    }

    fn is_own_vector(&self, constant: Value) -> bool {
        constant.use_count() == 1 && element_count(constant) == Some(self.channels as i64)
    }

    fn bias_after(&self, affine: &Affine) -> impl Iterator<Item = f64> {
        (0..self.channels).map(move |channel| self.bias[channel] * affine.scale[channel] + affine.shift[channel])
    }

    /// Whether the new numbers are finite, and the model does not grow by them.
    fn takes(&self, affine: &Affine) -> bool {
        let keeps_weight = self.w.use_count() == 1 || element_count(self.w) <= Some(MAX_COPIED) || !affine.scales();
        let has_room = affine.frees_a_vector
            || self.channels as i64 <= MAX_COPIED
            || self.b.map_or(!affine.shifts(), |b| self.is_own_vector(b));
        keeps_weight
            && has_room
            && affine.scale.iter().all(|scale| scale.abs() <= MAX_SCALE)
            && self.bias_after(affine).all(|bias| (bias as f32).is_finite())
    }

    /// Makes the layer compute `last`.
    fn absorb(&self, affine: &Affine, last: Value) {
        if affine.scales() {
            let scale = constant(&self.channel_shape, affine.scale.iter().copied());
            let scaled = match self.w.fixed_shape() {
                Some(shape) if shape != self.grouped => (self.w.reshape(&self.grouped) * scale).reshape(&shape),
                _ => self.w * scale,
            };
            self.node.set_input(1, scaled);
        }
        let mut result = self.node.output();
        if self.b.is_some() || affine.shifts() {
            let bias = constant(&[self.channels as i64], self.bias_after(affine));
            match self.kind {
                Kind::MatMul => result = result + bias,
                _ => self.node.set_input(2, bias),
            }
        }
        if self.kind == Kind::Gemm {
            self.node.remove_attribute("beta");
        }
        last.replace_with(result);
    }
}
