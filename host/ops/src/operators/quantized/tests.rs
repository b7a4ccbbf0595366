//! The int8 and block-quantised kernels against plain loops, with each instruction set that this CPU has.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngAlgorithm, TestRng};
use tensorcell_ir::{DType, Tensor};

use super::dot::on_every_path;
use crate::cases::{Node, Pieces};
use crate::properties::config;

fn rng(seed: [u8; 16]) -> TestRng {
    TestRng::from_seed(RngAlgorithm::XorShift, &seed)
}

/// Half of the bytes are extremes, whose products overflow 16 bits in pairs.
fn bytes(rng: &mut TestRng, dtype: DType, shape: &[usize]) -> Tensor {
    let byte = |roll: u32| [0, 127, 128, 255].get(roll as usize % 8).copied().unwrap_or((roll >> 8) as u8);
    let bytes = Vec::from_iter((0..shape.iter().product()).map(|_: usize| byte(rng.next_u32())));
    Tensor::from_bytes(dtype, shape, bytes.into()).unwrap()
}

fn floats(rng: &mut TestRng, shape: &[usize]) -> Tensor {
    let float = |_: usize| (rng.next_u32() % 2001) as f32 / 500.0 - 2.0;
    Tensor::new(shape, (0..shape.iter().product()).map(float).collect()).unwrap()
}

fn numbers(tensor: &Tensor) -> Vec<f64> {
    tensor.to_f64s().unwrap()
}

/// Checks that each result is within `tolerance` of what is expected.
fn check(node: &str, inputs: &[Option<Tensor>], expected: &[f64], tolerance: f64) {
    on_every_path(|| {
        let found = numbers(&Node::parse(node, 1).run(inputs, &Pieces).unwrap()[0]);
        assert_eq!(found.len(), expected.len());
        let wrong = found.iter().zip(expected).position(|(a, b)| a.is_nan() || (a - b).abs() > tolerance);
        assert_eq!(wrong.map(|at| (at, found[at], expected[at])), None, "{node}");
    });
}

fn byte_types() -> impl Strategy<Value = [DType; 2]> {
    [select(&[DType::U8, DType::I8][..]), select(&[DType::U8, DType::I8][..])]
}

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn int8_matmuls_are_exact(
        seed: [u8; 16],
        [left, right] in byte_types(),
        [batch, b_batch] in select(&[[1usize, 1], [2, 1], [2, 2]][..]),
        rows in 1..15usize,
        depth in select(&[0usize, 1, 3, 4, 18, 64, 301][..]),
        columns in select(&[1usize, 15, 16, 33, 48, 64, 130][..]),
        [per_row, per_column]: [bool; 2],
    ) {
        let rng = &mut rng(seed);
        let inputs = [
            bytes(rng, left, &[batch, rows, depth]),
            bytes(rng, right, &[b_batch, depth, columns]),
            bytes(rng, left, &if per_row { vec![batch, rows, 1] } else { vec![] }),
            bytes(rng, right, &if per_column { vec![b_batch, 1, columns] } else { vec![] }),
        ];
        let [a, b, a_zero, b_zero] = inputs.each_ref().map(numbers);
        let expected = Vec::from_iter((0..batch * rows * columns).map(|at| {
            let row = at / columns;
            let column = at % columns;
            let matrix = at / columns / rows % b_batch;
            let a_zero = a_zero[row % a_zero.len()];
            let b_zero = b_zero[(matrix * columns + column) % b_zero.len()];
            (0..depth).map(|k| (a[row * depth + k] - a_zero) * (b[(matrix * depth + k) * columns + column] - b_zero)).sum()
        }));
        check("10 MatMulInteger", &inputs.map(Some), &expected, 0.0);
    }

    #[test]
    fn int8_convolutions_are_exact(
        seed: [u8; 16],
        [left, right] in byte_types(),
        [groups, depth, filters] in select(&[[1usize, 3, 20], [1, 8, 70], [3, 2, 5], [5, 1, 1], [70, 1, 1], [4, 1, 2]][..]),
        [size, stride, dilation] in [1..4usize, 1..3, 1..3],
        pad in 0..3usize,
    ) {
        let rng = &mut rng(seed);
        let width = 11;
        let all = groups * filters;
        let inputs = [
            bytes(rng, left, &[2, groups * depth, width]),
            bytes(rng, right, &[all, depth, size]),
            bytes(rng, left, &[]),
            bytes(rng, right, &[all]),
        ];
        let [x, w, x_zero, w_zero] = inputs.each_ref().map(numbers);
        let outputs = (width + pad - (size - 1) * dilation - 1) / stride + 1;
        let expected = Vec::from_iter((0..2 * all * outputs).map(|at| {
            let group = at / outputs / filters;
            let filter = at / outputs % all;
            let term = |k: usize| {
                let place = (at % outputs * stride + k % size * dilation).checked_sub(pad)?;
                let value = x[(group * depth + k / size) * width + place] - x_zero[0];
                Some(value * (w[filter * depth * size + k] - w_zero[filter]))
            };
            (0..depth * size).filter_map(term).sum()
        }));
        let node = format!("10 ConvInteger<group={groups}, strides=[{stride}], dilations=[{dilation}], pads=[{pad}, 0]>");
        check(&node, &inputs.map(Some), &expected, 0.0);
    }

    #[test]
    fn block_matmuls_match_dequantized_weights(
        seed: [u8; 16],
        [bits, block] in [select(&[2usize, 4, 8][..]), select(&[16usize, 32, 128][..])],
        rows in 1..8usize,
        depth in select(&[5usize, 16, 96, 203][..]),
        columns in select(&[1usize, 20, 64, 135][..]),
        zero_type in select(&[None, Some(DType::U8), Some(DType::F32)][..]),
        in_bytes: bool,
    ) {
        let rng = &mut rng(seed);
        let blocks = depth.div_ceil(block);
        let x = floats(rng, &[rows, depth]);
        let scales = floats(rng, &[columns, blocks]);
        let bias = floats(rng, &[columns]);
        let levels = bytes(rng, DType::U8, &[columns, blocks, block * bits / 8]);
        let zero_bytes = (blocks * bits).div_ceil(8);
        let zeros = zero_type.map(|dtype| match dtype {
            DType::U8 => bytes(rng, dtype, &[columns, zero_bytes]),
            _ => floats(rng, &[columns, blocks]),
        });
        let level = |bytes: &[u8], index: usize| (usize::from(bytes[index * bits / 8]) >> (index * bits % 8)) % (1 << bits);
        let [mut a, scale, addend] = [&x, &scales, &bias].map(numbers);
        let given = zeros.as_ref().map(numbers);
        for values in a.chunks_mut(depth).flat_map(|row| row.chunks_mut(block)).filter(|_| in_bytes) {
            let step = values.iter().fold(1e-30, |most, value| value.abs().max(most)) as f32 / 127.0;
            values.iter_mut().for_each(|value| *value = ((*value as f32 / step).round_ties_even() * step).into());
        }
        let weight = |k: usize, column: usize| {
            let zero = match zeros.as_ref().zip(given.as_ref()) {
                None => (1 << (bits - 1)) as f64,
                Some((zeros, _)) if zeros.dtype() == DType::U8 => level(&zeros.bytes()[column * zero_bytes..], k / block) as f64,
                Some((_, given)) => given[column * blocks + k / block],
            };
            (level(levels.bytes(), column * blocks * block + k) as f64 - zero) * scale[column * blocks + k / block]
        };
        let expected = Vec::from_iter((0..rows * columns).map(|at| {
            (0..depth).map(|k| a[at / columns * depth + k] * weight(k, at % columns)).sum::<f64>() + addend[at % columns]
        }));
        let accuracy = if in_bytes { 4 } else { 0 };
        let node = format!(
            "1 com.microsoft.MatMulNBits<K={depth}, N={columns}, bits={bits}, block_size={block}, accuracy_level={accuracy}>"
        );
        let inputs = [Some(x), Some(levels), Some(scales), zeros, None, Some(bias)];
        check(&node, &inputs, &expected, 1e-6 * (depth << bits) as f64);
    }
}
