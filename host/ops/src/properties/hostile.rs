//! No operator panics, whatever its attributes and inputs.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use tensorcell_ir::{AttributeValue, Attributes, DType, Tensor};

use crate::cases::Node;
use crate::{Registry, Serial};

const INTS: &[i64] = &[0, 0, 0, 1, 1, 1, 1, 2, 2, 3, -1, -1, -2, 7, 1 << 31, 1 << 40, i64::MAX, i64::MIN];
const FLOATS: &[f32] = &[0.0, 1.0, 1.0, 2.0, 0.5, -1.5, 1e-30, 1e30, f32::INFINITY, f32::NAN];
const NUMBERS: &str = "axis keepdims to size p allowzero start end num_outputs batch_dims blocksize num_groups k upper \
    block_size output_dtype dtype fmod reverse exclusive largest antialias exclude_outside noop_with_empty_axes";
const LISTS: &str = "axes perm pads split starts ends shape";
const WORDS: &[(&str, &str)] = &[
    ("mode", "constant reflect edge wrap nearest linear cubic CRD"),
    ("reduction", "add max mean"),
    ("direction", "LEFT RIGHT"),
    ("coordinate_transformation_mode", "align_corners tf_crop_and_resize"),
    ("keep_aspect_ratio_policy", "not_larger not_smaller"),
];

struct Dice(TestRng);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0.next_u32() as usize % bound
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn several<T: Copy>(&mut self, count: usize, choices: &[T]) -> Vec<T> {
        (0..count).map(|_| self.pick(choices)).collect()
    }

    /// Sizes and types repeat within a node, or few nodes would get past their rule.
    fn tensor(&mut self, rank: usize, size: usize, dtype: DType) -> Tensor {
        let own_rank = self.pick(&[0, 1, 1, rank, rank, rank]);
        let shape = self.several(own_rank, &[size, size, size, size, 1, 0, rank, 2 * rank]);
        let any = self.pick(DType::ALL);
        let dtype = self.pick(&[dtype, dtype, dtype, dtype, DType::I64, DType::I64, any]);
        self.filled(shape, dtype)
    }

    fn filled(&mut self, shape: Vec<usize>, dtype: DType) -> Tensor {
        let count = shape.iter().product();
        match dtype {
            DType::I64 => Tensor::new(&shape, self.several(count, INTS)),
            DType::F32 | DType::Undefined => Tensor::new(&shape, self.several(count, FLOATS)),
            DType::String => Tensor::from_strings(&shape, vec!["x".into(); count]),
            dtype => Tensor::from_bytes(dtype, &shape, self.several(dtype.bytes_for(count).unwrap(), &[0, 1]).into()),
        }
        .unwrap()
    }

    fn attributes(&mut self, rank: usize) -> Attributes {
        let mut attributes = Attributes::default();
        for name in NUMBERS.split_whitespace().chain(LISTS.split(' ')).chain(WORDS.iter().map(|words| words.0)) {
            if self.below(4) > 0 {
                continue;
            }
            let len = self.pick(&[1, rank, 2 * rank]);
            let value: AttributeValue = match WORDS.iter().find(|words| words.0 == name) {
                Some((_, words)) => self.pick(&Vec::from_iter(words.split(' '))).into(),
                None if LISTS.split(' ').any(|list| list == name) => self.several(len, INTS).into(),
                None => self.pick(INTS).into(),
            };
            attributes.set(name, value);
        }
        attributes
    }
}

fn assert_no_panic(node: &Node, inputs: &[Option<Tensor>]) {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| node.run(inputs, &Serial)));
    assert!(outcome.is_ok(), "{:?} at {} with {:?} on {inputs:?}", node.op, node.version, node.attributes);
}

/// Runs small changes to a valid node. They get past strict rules, which nodes made from nothing do not.
pub(crate) fn disturb(node: &Node, inputs: &[Option<Tensor>]) {
    let mut dice = Dice(TestRng::deterministic_rng(RngAlgorithm::XorShift));
    for _ in 0..40 {
        let (from, to, refilled) = (dice.below(5), dice.pick(&[0, 0, 1, 5]), dice.below(inputs.len() + 1));
        let one_axis = dice.pick(&[None, Some(0), Some(1), Some(2)]);
        let changed = inputs.iter().enumerate().map(|(index, input)| {
            let input = input.as_ref()?;
            let size = |(axis, &size)| if size == from && one_axis.is_none_or(|own| own == axis) { to } else { size };
            let shape = Vec::from_iter(input.shape().iter().enumerate().map(size));
            Some(if index == refilled || shape != input.shape() {
                dice.filled(shape, input.dtype())
            } else {
                input.clone()
            })
        });
        assert_no_panic(node, &Vec::from_iter(changed));
    }
}

#[test]
fn no_operator_panics() {
    for operator in Registry::standard().operators() {
        let mut dice = Dice(TestRng::deterministic_rng(RngAlgorithm::XorShift));
        for _ in 0..300 {
            let (rank, size) = (dice.below(5), dice.below(4));
            let dtype = dice.pick(&[DType::F32, DType::F32, DType::I64, DType::F16, DType::U8, DType::Bool]);
            let count = (operator.inputs.start() + dice.below(4)).min(*operator.inputs.end());
            let inputs =
                Vec::from_iter((0..count).map(|_| (dice.below(12) > 0).then(|| dice.tensor(rank, size, dtype))));
            let (op, attributes) = (operator.op.clone(), dice.attributes(rank));
            let version = dice.pick(&[7, 10, 11, 13, 21, 29]).min(*operator.versions.end());
            let node = Node { op, attributes, version, outputs: 1 + dice.below(operator.outputs.min(3)) };
            assert_no_panic(&node, &inputs);
        }
    }
}
