//! The fused operators, against their definitions as plain loops in double precision.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tensorcell_ir::Tensor;
use tensorcell_ops::Precision;

use crate::{floats, open_at};

struct Array {
    shape: Vec<usize>,
    values: Vec<f32>,
}

impl Array {
    /// Eighths between -1 and 1, which print exactly and are exact in bfloat16.
    fn random(shape: &[usize], seed: u64) -> Self {
        let states =
            std::iter::successors(Some(seed), |state| Some(state.wrapping_mul(6364136223846793005).wrapping_add(1)));
        let values = states.skip(2).take(shape.iter().product()).map(|state| (state >> 60) as f32 / 8.0 - 1.0);
        Self { shape: shape.into(), values: values.collect() }
    }

    /// Axes of size 1 broadcast.
    fn at(&self, index: &[usize]) -> f64 {
        self.values[index.iter().zip(&self.shape).fold(0, |at, (index, size)| at * size + index % size)].into()
    }
}

/// Runs `node` on operands named a, b, c and d, of which b is a constant if asked, and compares every element.
fn check<const N: usize>(
    node: &str,
    operands: &[&Array],
    constant: bool,
    shape: [usize; N],
    want: impl Fn([usize; N]) -> f64,
) {
    let named = || ["a", "b", "c", "d"].into_iter().zip(operands);
    let fed = || named().filter(|(name, _)| !constant || *name != "b");
    let inputs: Vec<_> = fed().map(|(name, array)| format!("{name}: f32{:?}", array.shape)).collect();
    let values = format!("{:?}", operands[1].values).replace('[', "{").replace(']', "}");
    let weight = if constant { format!("b = f32{:?}{values}", operands[1].shape) } else { String::new() };
    let names: Vec<_> = named().map(|(name, _)| name).collect();
    let text =
        format!("graph ({}) -> (y) {{ {weight} y = ai.tensorcell.{node}({}) }}", inputs.join(","), names.join(","));
    let feeds = || fed().map(|(name, array)| (name, Tensor::new(&array.shape, array.values.clone()).unwrap()));
    let index =
        |flat: usize| std::array::from_fn(|axis| flat / shape[axis + 1..].iter().product::<usize>() % shape[axis]);
    let wanted: Vec<_> = (0..shape.iter().product()).map(|flat| want(index(flat))).collect();
    let largest = wanted.iter().fold(1.0, |largest, want| want.abs().max(largest));
    // Attention's weights are not exact in bfloat16.
    for (precision, rounding) in [(Precision::F32, 0.0), (Precision::Bf16, 2f64.powi(-8))] {
        let y = open_at(&text, precision).unwrap().run(feeds()).unwrap().remove(0);
        assert_eq!(y.shape(), shape);
        let tolerance = 1e-5 * largest + if node.starts_with("Attention") { rounding } else { 0.0 };
        for (flat, (got, want)) in floats(&y).into_iter().zip(&wanted).enumerate() {
            let error = (f64::from(got) - want).abs();
            assert!(error <= tolerance, "{node} in {precision:?} at {:?}: {got}, not {want}", index(flat));
        }
    }
}

type Formula = fn(f64) -> f64;

const ACTIVATIONS: [(&str, Formula); 5] = [
    ("", |x| x),
    ("relu", |x| x.max(0.0)),
    ("relu6", |x| x.clamp(0.0, 6.0)),
    ("silu", |x| x / (1.0 + (-x).exp())),
    ("hard_swish", |x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0),
];

#[derive(Debug)]
struct Convolution {
    groups: usize,
    /// Per group.
    channels: usize,
    filters: usize,
    size: [usize; 2],
    kernel: [usize; 2],
    strides: [usize; 2],
    dilations: [usize; 2],
}

impl Convolution {
    fn check(&self, batch: usize, pads: [usize; 4], constant: bool, seed: u64) {
        let &Self { groups, channels, filters, size, kernel, strides, dilations } = self;
        let size = [0, 1].map(|axis| size[axis] + (kernel[axis] - 1) * dilations[axis]);
        let [height, width] =
            [0, 1].map(|axis| (self.size[axis] + pads[axis] + pads[axis + 2] - 1) / strides[axis] + 1);
        let shape = [batch, height, width, groups * filters];
        let x = Array::random(&[batch, size[0], size[1], groups * channels], seed);
        let w = Array::random(&[groups * filters, channels, kernel[0], kernel[1]], seed / 2);
        let bias = Array::random(&shape[3..], seed / 3);
        let residual = Array::random(&shape, seed / 4);
        let (name, activate) = ACTIVATIONS[seed as usize % 5];
        let node = format!(
            "NhwcConv<group={groups}, strides={strides:?}, dilations={dilations:?}, pads={pads:?}, activation={name:?}>"
        );
        check(&node, &[&x, &w, &bias, &residual], constant, shape, |[image, row, column, filter]| {
            let mut sum = bias.at(&[filter]) + residual.at(&[image, row, column, filter]);
            for (down, across) in (0..kernel[0] * kernel[1]).map(|tap| (tap / kernel[1], tap % kernel[1])) {
                let top = (row * strides[0] + down * dilations[0]).wrapping_sub(pads[0]);
                let left = (column * strides[1] + across * dilations[1]).wrapping_sub(pads[1]);
                for channel in (0..channels).filter(|_| top < size[0] && left < size[1]) {
                    sum += x.at(&[image, top, left, filter / filters * channels + channel])
                        * w.at(&[filter, channel, down, across]);
                }
            }
            activate(sum)
        });
    }
}

fn pair(range: std::ops::Range<usize>) -> impl Strategy<Value = [usize; 2]> {
    prop::array::uniform2(range)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(0), failure_persistence: None, max_shrink_iters: 0, ..Default::default() })]

    #[test]
    fn linear(
        (rows, depth, columns) in prop_oneof![(1..20usize, 1..40usize, 1..140usize), (1..8usize, 700..1700usize, 1..70usize), (190..260usize, 1..30usize, 60..70usize)],
        [transposed, constant, narrow, wide]: [bool; 4],
        seed: u64,
    ) {
        let a = Array::random(&[1, rows, depth], seed);
        let b = Array::random(&if transposed { [columns, depth] } else { [depth, columns] }, seed / 2);
        let bias = Array::random(&[columns], seed / 3);
        let images = 1 + usize::from(narrow && wide);
        let residual = Array::random(&[images, if narrow { 1 } else { rows }, columns], seed / 4);
        let (name, activate) = ACTIVATIONS[seed as usize % 5];
        let node = format!("Linear<transposed={}, activation={name:?}>", u8::from(transposed));
        check(&node, &[&a, &b, &bias, &residual], constant, [images, rows, columns], |[image, row, column]| {
            let term = |k| a.at(&[0, row, k]) * b.at(&if transposed { [column, k] } else { [k, column] });
            activate((0..depth).map(term).sum::<f64>() + bias.at(&[column]) + residual.at(&[image, row, column]))
        });
    }

    #[test]
    fn convolution(
        (groups, channels, filters) in prop_oneof![(1..6usize, 1..6usize, 1..20usize), (2..90usize, Just(1), 1..3usize), (Just(1), 100..120usize, 1..4usize)],
        (size, kernel, strides, dilations) in (pair(1..11), pair(1..4), pair(1..3), pair(1..3)),
        (batch, pads) in (1..3usize, prop::array::uniform4(0..3usize)),
        constant: bool,
        seed: u64,
    ) {
        Convolution { groups, channels, filters, size, kernel, strides, dilations }.check(batch, pads, constant, seed);
    }

    #[test]
    fn attention(
        (batch, heads, queries, keys) in prop_oneof![4 => (1..3usize, 1..4usize, 1..20usize, 1..80usize), 1 => (Just(1), Just(1), 49..60usize, 700..710usize)],
        [depth, width] in pair(1..20),
        shared: [bool; 5],
        seed: u64,
    ) {
        let unless = |axis: usize, size: usize| if shared[axis] { 1 } else { size };
        let q = Array::random(&[batch, queries, heads, depth], seed);
        let k = Array::random(&[batch, keys, unless(4, heads), depth], seed / 2);
        let v = Array::random(&[batch, keys, unless(4, heads), width], seed / 3);
        let mask = Array::random(&[unless(0, batch), unless(1, heads), unless(2, queries), unless(3, keys)], seed / 4);
        let weights = |at: usize| -> Vec<f64> {
            let b = at / heads / queries;
            let row = at / heads % queries;
            let h = at % heads;
            let score = |key| (0..depth).map(|d| q.at(&[b, row, h, d]) * k.at(&[b, key, h, d])).sum::<f64>();
            (0..keys).map(|key| (0.5 * score(key) + mask.at(&[b, h, row, key])).exp()).collect()
        };
        let weights: Vec<_> = (0..batch * queries * heads).map(weights).collect();
        check("Attention<scale=0.5>", &[&q, &k, &v, &mask], false, [batch, queries, heads, width], |[b, row, h, d]| {
            let weights = &weights[(b * queries + row) * heads + h];
            (0..keys).map(|key| weights[key] * v.at(&[b, key, h, d])).sum::<f64>() / weights.iter().sum::<f64>()
        });
    }
}

/// These sizes use Winograd convolution, with both tile sizes, partial tiles at the edges, and more than one block.
#[test]
fn three_by_three_convolutions() {
    let cases = [
        (16, 16, [7, 7], [0; 4]),
        (32, 80, [9, 13], [1; 4]),
        (16, 32, [21, 23], [2, 0, 1, 3]),
        (48, 16, [5, 6], [1; 4]),
    ];
    for (seed, (channels, filters, size, pads)) in (100..).zip(cases) {
        let convolution =
            Convolution { groups: 1, channels, filters, size, kernel: [3, 3], strides: [1, 1], dilations: [1, 1] };
        convolution.check(2, pads, true, seed);
    }
}
