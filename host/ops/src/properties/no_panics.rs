//! No operator panics, whatever its attributes and inputs.

use std::ops::RangeInclusive;
use std::sync::Arc;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use tensorcell_ir::{AttributeValue, Attributes, DType, Tensor};

use crate::cases::Node;
use crate::{AttributeKind, AttributeSchema, Error, Registry, Revision, Serial};

const INTS: &[i64] = &[0, 0, 0, 1, 1, 1, 1, 2, 2, 3, -1, -1, -2, 7, 1 << 31, 1 << 40, i64::MAX, i64::MIN];
const FLOATS: &[f32] = &[0.0, 1.0, 1.0, 2.0, 0.5, -1.5, 1e-30, 1e30, f32::INFINITY, f32::NAN];
const STRINGS: &[&str] = &["", "x", "Tanh", "Relu", "ij,jk->ik", "...i->i", "(", "gguf:q4_0"];

struct Generator(TestRng);

impl Generator {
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

    /// Every attribute that the schema requires, and some of the others.
    fn attributes(&mut self, revision: &Revision, rank: usize) -> Attributes {
        let mut attributes = Attributes::default();
        for attribute in &revision.attributes {
            if (attribute.required || self.below(3) == 0)
                && let Some(value) = self.attribute(attribute, rank)
            {
                attributes.set(attribute.name, value);
            }
        }
        attributes
    }

    fn attribute(&mut self, attribute: &AttributeSchema, rank: usize) -> Option<AttributeValue> {
        let len = self.pick(&[0, 1, rank.saturating_sub(2), 2 * rank.saturating_sub(2), rank, 2 * rank]);
        let strings = if attribute.choices.is_empty() { STRINGS } else { &attribute.choices };
        Some(match attribute.kind {
            AttributeKind::Int => self.pick(INTS).into(),
            AttributeKind::Float => self.pick(FLOATS).into(),
            AttributeKind::String => self.pick(strings).into(),
            AttributeKind::Ints => self.several(len, INTS).into(),
            AttributeKind::Floats => self.several(len, FLOATS).into(),
            AttributeKind::Strings => {
                AttributeValue::Strings(self.several(len, strings).into_iter().map(Into::into).collect())
            }
            AttributeKind::Tensor => self.tensor(rank, 1, DType::F32).into(),
            AttributeKind::Type => AttributeValue::Type(Arc::new(self.tensor(rank, 1, DType::F32).ty().into())),
            AttributeKind::Sparse | AttributeKind::Graph => return None,
        })
    }

    /// One of the first few counts in the range.
    fn count(&mut self, counts: RangeInclusive<usize>) -> usize {
        (counts.start() + self.below(4)).min(*counts.end())
    }
}

fn assert_no_panic(node: &Node, inputs: &[Option<Tensor>]) {
    let outcome = node.run(inputs, &Serial);
    assert!(
        !matches!(outcome, Err(Error::Panic(_))),
        "{:?} at {} with {:?} on {inputs:?}",
        node.op,
        node.version,
        node.attributes
    );
}

/// Runs small mutations of a valid node. They get past strict rules, which entirely random nodes do not.
pub(crate) fn run_mutations(node: &Node, inputs: &[Option<Tensor>]) {
    let mut generator = Generator(TestRng::deterministic_rng(RngAlgorithm::XorShift));
    for _ in 0..40 {
        let from = generator.below(5);
        let to = generator.pick(&[0, 0, 1, 5]);
        let refilled = generator.below(inputs.len() + 1);
        let one_axis = generator.pick(&[None, Some(0), Some(1), Some(2)]);
        let changed = inputs.iter().enumerate().map(|(index, input)| {
            let input = input.as_ref()?;
            let size = |(axis, &size)| if size == from && one_axis.is_none_or(|own| own == axis) { to } else { size };
            let shape = Vec::from_iter(input.shape().iter().enumerate().map(size));
            Some(if index == refilled || shape != input.shape() {
                generator.filled(shape, input.dtype())
            } else {
                input.clone()
            })
        });
        assert_no_panic(node, &Vec::from_iter(changed));
    }
    let rank = inputs.first().and_then(Option::as_ref).map_or(0, |input| input.shape().len());
    for attribute in node.revision().attributes.iter().flat_map(|attribute| [attribute; 6]) {
        let mut changed = node.clone();
        if let Some(value) = generator.attribute(attribute, rank) {
            changed.attributes.set(attribute.name, value);
            assert_no_panic(&changed, inputs);
        }
    }
}

#[test]
fn no_operator_panics() {
    for operator in Registry::standard().operators() {
        let mut generator = Generator(TestRng::deterministic_rng(RngAlgorithm::XorShift));
        let revisions = Vec::from_iter(operator.schema().unwrap().revisions());
        for _ in 0..300 {
            let revision = generator.pick(&revisions);
            let rank = generator.below(5);
            let size = generator.below(4);
            let dtype = generator.pick(&[DType::F32, DType::F32, DType::I64, DType::F16, DType::U8, DType::Bool]);
            let mut inputs = Vec::new();
            for index in 0..generator.count(revision.input_count()) {
                let is_omitted =
                    revision.inputs.get(index).is_none_or(|input| input.optional) && generator.below(6) == 0;
                inputs.push((!is_omitted).then(|| generator.tensor(rank, size, dtype)));
            }
            let node = Node {
                op: operator.op.clone(),
                attributes: generator.attributes(revision, rank),
                version: revision.since,
                outputs: generator.count(revision.output_count()),
            };
            assert_no_panic(&node, &inputs);
        }
    }
}
