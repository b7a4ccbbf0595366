//! Kernels against loops that compute one element at a time, on shapes that cross their tiles and tasks.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use tensorcell_ir::Tensor;

use crate::cases::{Node, Pieces, close};

fn shapes() -> impl Strategy<Value = Vec<usize>> {
    let sizes = vec(select(&[1, 2, 3, 5, 17, 40, 67, 1100][..]), 1..5);
    sizes.prop_filter("too large", |shape| shape.iter().product::<usize>() < 150_000)
}

fn coord(mut flat: usize, shape: &[usize]) -> Vec<usize> {
    let mut coord = vec![0; shape.len()];
    for (index, size) in coord.iter_mut().zip(shape).rev() {
        *index = flat % size;
        flat /= size;
    }
    coord
}

/// The flat position of coordinates, which are zero along axes of size 1.
fn flat(coord: &[usize], shape: &[usize]) -> usize {
    coord.iter().zip(shape).fold(0, |flat, (index, size)| flat * size + index % size)
}

/// The element at these coordinates of every test input: a small whole number, so that sums are exact in any order.
fn sample(coord: &[usize], shape: &[usize]) -> f32 {
    (flat(coord, shape) * 7919 % 101) as f32 - 50.0
}

fn build(shape: &[usize], element: impl Fn(&[usize]) -> f32) -> Tensor {
    Tensor::new(shape, (0..shape.iter().product()).map(|at| element(&coord(at, shape))).collect()).unwrap()
}

fn input(shape: &[usize]) -> Tensor {
    build(shape, |coord| sample(coord, shape))
}

fn run(node: &str, inputs: &[Tensor]) -> Tensor {
    Node::parse(node, 1).run(&Vec::from_iter(inputs.iter().cloned().map(Some)), &Pieces).unwrap().remove(0)
}

fn cast(x: Tensor, to: u8) -> Tensor {
    run(&format!("21 Cast<to={to}>"), &[x])
}

/// `shape` with size 1 along the axes whose bits are set.
fn collapsed(shape: &[usize], axes: u8) -> Vec<usize> {
    shape.iter().enumerate().map(|(axis, &size)| if axes >> axis & 1 == 1 { 1 } else { size }).collect()
}

fn with(coord: &[usize], axis: usize, index: usize) -> Vec<usize> {
    [&coord[..axis], &[index], &coord[axis + 1..]].concat()
}

proptest! {
    #![proptest_config(super::config(24))]

    #[test]
    fn broadcasting(shape in shapes(), left: u8, right: u8, dtype in select(&[1, 3, 7, 10, 11][..])) {
        let a = collapsed(&shape, left);
        let b = collapsed(&shape, right & !left);
        let [x, y] = [&a, &b].map(|shape| cast(input(shape), dtype));
        let expected = build(&shape, |coord| sample(coord, &a) - sample(coord, &b));
        assert!(cast(run("21 Sub", &[x.clone(), y.clone()]), 1) == expected);
        let smaller = run("21 Where", &[run("21 Less", &[x.clone(), y.clone()]), x, y]);
        assert!(cast(smaller, 1) == build(&shape, |coord| sample(coord, &a).min(sample(coord, &b))));
    }

    #[test]
    fn transposing(shape in shapes(), keys: [u8; 4], dtype in select(&[1, 1, 3, 7, 10][..])) {
        let mut perm = Vec::from_iter(0..shape.len());
        perm.sort_by_key(|&axis| keys[axis]);
        let source = |at: &[usize]| (0..perm.len()).fold(at.to_vec(), |source, i| with(&source, perm[i], at[i]));
        let permuted = Vec::from_iter(perm.iter().map(|&axis| shape[axis]));
        let expected = build(&permuted, |coord| sample(&source(coord), &shape));
        assert!(cast(run(&format!("21 Transpose<perm={perm:?}>"), &[cast(input(&shape), dtype)]), 1) == expected);
    }

    #[test]
    fn reducing(shape in shapes(), mask: u8) {
        let kept = collapsed(&shape, mask);
        let axes = Tensor::vector((0..shape.len() as i64).filter(|axis| mask >> axis & 1 == 1).collect());
        let sum: fn(f32, f32) -> f32 = |sum, x| sum + x.abs();
        for (op, identity, combine) in [("ReduceL1", 0.0, sum), ("ReduceMax", f32::MIN, f32::max)] {
            let mut expected = vec![identity; kept.iter().product()];
            for coord in (0..shape.iter().product()).map(|at| coord(at, &shape)) {
                expected[flat(&coord, &kept)] = combine(expected[flat(&coord, &kept)], sample(&coord, &shape));
            }
            let found = run(&format!("21 {op}<noop_with_empty_axes=1>"), &[input(&shape), axes.clone()]);
            assert!(found == Tensor::new(&kept, expected).unwrap(), "{op}");
        }
    }

    #[test]
    fn moving_along_an_axis(shape in shapes(), axis in 0usize..12, step in 1usize..4) {
        let axis = axis % shape.len();
        let x = input(&shape);
        let size = shape[axis];
        let list = |value: i64| Tensor::vector(vec![value]);
        let along = |len, source: &dyn Fn(usize) -> usize| {
            build(&with(&shape, axis, len), |coord| sample(&with(coord, axis, source(coord[axis])), &shape))
        };
        let backwards = along(size.div_ceil(step), &|index| size - 1 - index * step);
        let bounds = [-1, i64::MIN, axis as i64, -(step as i64)].map(list);
        assert!(run("21 Slice", &[&[x.clone()][..], &bounds].concat()) == backwards);
        let indices = Tensor::vector((0..size as i64).rev().step_by(step).collect());
        assert!(run(&format!("21 Gather<axis={axis}>"), &[x.clone(), indices]) == backwards);
        let twice = along(2 * size, &|index| index % size);
        assert!(run(&format!("21 Concat<axis={axis}>"), &[x.clone(), x.clone()]) == twice);
        let pad = Node::parse("21 Pad<mode=\"wrap\">", 1);
        let pads = Tensor::vector(vec![size as i64, 0]);
        assert!(pad.run(&[Some(x), Some(pads), None, Some(list(axis as i64))], &Pieces).unwrap()[0] == twice);
    }

    #[test]
    fn multiplying_integers(rows in 1usize..10, depth in 0usize..40, columns in 1usize..40) {
        let a = [rows, depth];
        let b = [2, depth, columns];
        let term = |at: &[usize], k| (sample(&[at[1], k], &a) - 100.0) * sample(&[at[0], k, at[2]], &b);
        let expected = build(&[2, rows, columns], |coord| (0..depth).map(|k| term(coord, k)).sum());
        let inputs = [cast(input(&a), 3), cast(input(&b), 3), Tensor::scalar(100i8)];
        assert!(run("21 MatMulInteger", &inputs) == cast(expected, 6));
    }

    #[test]
    fn working_on_lines(shape in shapes(), axis in 0usize..12) {
        let axis = axis % shape.len();
        let x = input(&shape);
        let kept = with(&shape, axis, 1);
        let line = |coord: &[usize]| Vec::from_iter((0..shape[axis]).map(|i| sample(&with(coord, axis, i), &shape)));
        let sums = build(&kept, |coord| line(coord).iter().map(|&x| f64::from(x).exp()).sum::<f64>() as f32);
        let sums = sums.values::<f32>().unwrap();
        let expected = build(&shape, |coord| sample(coord, &shape).exp() / sums[flat(coord, &kept)]);
        assert!(close(&run(&format!("21 Softmax<axis={axis}>"), std::slice::from_ref(&x)), &expected));
        let expected = build(&shape, |coord| sample(coord, &shape) - sums[flat(coord, &kept)].ln());
        let error = run("21 Sub", &[run(&format!("21 LogSoftmax<axis={axis}>"), std::slice::from_ref(&x)), expected]);
        assert!(error.values::<f32>().unwrap().iter().all(|error| error.abs() < 2e-5));
        let first_largest = |x: Vec<f32>| (0..x.len()).rev().max_by(|&a, &b| x[a].total_cmp(&x[b])).unwrap();
        let expected = cast(build(&kept, |coord| first_largest(line(coord)) as f32), 7);
        assert!(run(&format!("21 ArgMax<axis={axis}>"), std::slice::from_ref(&x)) == expected);
        let sorted = |mut line: Vec<f32>| {
            line.sort_by(f32::total_cmp);
            line
        };
        let k = shape[axis].min(70);
        let lines = Vec::from_iter((0..sums.len()).map(|at| sorted(line(&coord(at, &kept)))));
        let bottom = Node::parse(&format!("21 TopK<axis={axis}, largest=0>"), 2);
        let least = bottom.run(&[Some(x.clone()), Some(Tensor::vector(vec![k as i64]))], &Pieces).unwrap().remove(0);
        assert!(least == build(&with(&shape, axis, k), |coord| lines[flat(coord, &kept)][coord[axis]]));
        let top = Node::parse(&format!("21 TopK<axis={axis}>"), 2);
        assert!(top.run(&[Some(x), Some(Tensor::vector(vec![1i64]))], &Pieces).unwrap()[1] == expected);
    }
}
