//! Synthetic stand-ins for values that the original model cannot compute, such as the result of a vendor's operator.
//!
//! The type agrees with what inference knows, since a pass may have relied on that. The rest is chosen so that the
//! nodes after the value accept it.

use std::collections::BTreeSet;

use foldhash::HashMap;
use tensorcell_ir::{AttributeValue, Contents, DType, Dim, Fact, NodeId, Site, TensorType, Type, Use, ValueId};
use tensorcell_ops::Value;

use super::evaluator::Evaluator;
use super::values::Generator;
use crate::rules::version;

/// How many nodes after a value constrain its type.
const LOOKAHEAD: usize = 24;
/// How many numbers of channels are tried.
const WIDTHS: usize = 8;
/// How many nodes back the other operands of those are inferred, if they are not computed yet.
const LOOKBEHIND: usize = 6;
/// Sides of an image. The first allows for a few strides, and the others match it before or after one.
const SIDES: [usize; 5] = [16, 8, 32, 4, 64];

/// Returns `None` if no value that we can generate is certain to be possible.
pub(super) fn synthetic_value(evaluator: &Evaluator<'_>, generator: &mut Generator, id: ValueId) -> Option<Value> {
    let value = &evaluator.model.module[id];
    if value.fact.contents != Contents::Unknown {
        return value.fact.to_tensor().map(Value::from);
    }
    let declared = value.declared.as_deref().unwrap_or(&Type::Unknown);
    let known = if value.fact.ty == Type::Unknown { declared } else { &value.fact.ty };
    if !matches!(known, Type::Unknown | Type::Tensor(_)) {
        return generator.value(&value.name, known);
    }
    let guess = Guess::new(evaluator, id);
    let mut shapes = Vec::from_iter(guess.described_shape(generator)?);
    if value.fact.shape().is_none() {
        shapes.extend(guess.likely_shapes(generator).into_iter().filter(|shape| guess.is_possible(generator, shape)));
    }
    let dtypes = match known.dtype() {
        DType::Undefined => vec![DType::F32, DType::I64, DType::F16, DType::U8, DType::Bool],
        dtype => vec![dtype],
    };
    let typed = |dtype| shapes.iter().map(move |shape| TensorType::new(dtype, shape.iter().map(|&size| size.into())));
    let mut best: Option<(usize, TensorType)> = None;
    for ty in dtypes.into_iter().flat_map(typed) {
        let accepting = guess.accepting(&ty);
        if best.as_ref().is_none_or(|(most, _)| accepting > *most) {
            best = Some((accepting, ty));
        }
        if accepting == guess.following.len() {
            break;
        }
    }
    generator.value(&value.name, &best?.1.into())
}

struct Guess<'a> {
    evaluator: &'a Evaluator<'a>,
    value: ValueId,
    /// The nodes that read the value, directly or not, in order.
    following: Vec<NodeId>,
    /// What this run shows of their other operands.
    operands: HashMap<ValueId, Fact>,
}

impl<'a> Guess<'a> {
    fn new(evaluator: &'a Evaluator<'a>, value: ValueId) -> Self {
        let model = evaluator.model;
        let readers = |value: ValueId| {
            model.module[value].uses.iter().take(LOOKAHEAD).filter_map(|&place| match place {
                Use::Input(node, _) if model.is_pure(node) => Some((model.position(node), node)),
                _ => None,
            })
        };
        let mut pending = BTreeSet::from_iter(readers(value));
        let mut following = Vec::new();
        while let Some((_, node)) = pending.pop_first().filter(|_| following.len() < LOOKAHEAD) {
            following.push(node);
            pending.extend(model.module[node].outputs.iter().flatten().flat_map(|&output| readers(output)));
        }
        let mut guess = Self { evaluator, value, following, operands: HashMap::default() };
        for operand in Vec::from_iter(guess.following.iter().flat_map(|&node| model.module.operands(node))) {
            guess.learn(operand, LOOKBEHIND);
        }
        guess
    }

    fn learn(&mut self, operand: ValueId, depth: usize) {
        let model = self.evaluator.model;
        if self.operands.contains_key(&operand) {
            return;
        }
        let computed = self.evaluator.get(model.source(operand));
        self.operands
            .insert(operand, computed.as_ref().map_or_else(|| Fact::clone(&model.module[operand].fact), Value::fact));
        if let Some(node) =
            model.producer(operand).filter(|&node| computed.is_none() && depth > 0 && model.is_pure(node))
        {
            model.module.operands(node).for_each(|input| self.learn(input, depth - 1));
            let results = self.infer(node, &HashMap::default()).unwrap_or_default();
            self.operands.extend(results);
        }
    }

    /// The facts of a node's results, if it accepts its inputs. Those in `assumed` come first.
    fn infer(&self, id: NodeId, assumed: &HashMap<ValueId, Fact>) -> Option<Vec<(ValueId, Fact)>> {
        let module = &self.evaluator.model.module;
        let registry = &self.evaluator.model.registry;
        let node = &module[id];
        let fact = |input: ValueId| assumed.get(&input).or(self.operands.get(&input)).unwrap_or(&module[input].fact);
        let site = Site {
            op: &node.op,
            version: version(module, &node.op),
            attributes: &node.attributes,
            inputs: &Vec::from_iter(node.inputs.iter().map(|input| input.map(fact))),
            outputs: node.outputs.len(),
            module: Some(module),
        };
        let results = node.outputs.iter().zip(registry.facts(&site).ok()?);
        Some(results.filter_map(|(&output, fact)| Some((output?, fact))).collect())
    }

    /// The shape that inference and the declaration give, if they give a rank. The outer `None` is for a size that
    /// follows from others by a formula, which a guess might break.
    fn described_shape(&self, generator: &mut Generator) -> Option<Option<Vec<usize>>> {
        let value = &self.evaluator.model.module[self.value];
        let declared = value.declared.as_ref().and_then(|ty| ty.tensor()?.dims.as_deref());
        // People declare `[]` for a shape that they do not know.
        let Some(dims) = value.fact.dims().or(declared.filter(|dims| !dims.is_empty())) else { return Some(None) };
        let mut shape = Vec::new();
        for (axis, dim) in dims.iter().enumerate() {
            let hint = declared.filter(|declared| declared.len() == dims.len()).map(|declared| &declared[axis]);
            if let Some(size) = generator.known_size(dim) {
                shape.push(size);
                continue;
            }
            if value.fact.dims().is_some() && dim.name().is_none() && !dim.is_unconstrained() {
                return None;
            }
            let size = hint.and_then(|hint| generator.known_size(hint)).unwrap_or_else(|| {
                let recipe = generator.recipe;
                generator.dynamic_axes += 1;
                let usual = if axis == 0 && dims.len() > 1 { recipe.batch } else { recipe.length };
                recipe.size(generator.dynamic_axes - 1, usual)
            });
            generator.sizes.extend(hint.filter(|hint| hint.is_meaningful_name()).map(|hint| (hint.clone(), size)));
            shape.push(size);
        }
        Some(Some(shape))
    }

    fn is_possible(&self, generator: &Generator, shape: &[usize]) -> bool {
        let fits = |(dim, &size): (&Dim, &usize)| generator.known_size(dim).is_none_or(|known| known == size);
        let dims = self.evaluator.model.module[self.value].fact.dims();
        dims.is_none_or(|dims| dims.len() == shape.len() && dims.iter().zip(shape).all(fits))
    }

    /// The shapes of the producer's inputs, and the usual layouts with the widths that the following nodes suggest.
    fn likely_shapes(&self, generator: &Generator) -> Vec<Vec<usize>> {
        let model = self.evaluator.model;
        let shape_of = |value: ValueId| Some(self.evaluator.get(value)?.tensor().ok()?.shape().to_vec());
        let producer = model.module[self.value].producer();
        let inputs = producer.into_iter().flat_map(|node| model.inputs(node).flatten().take(2));
        let mut shapes = Vec::from_iter(inputs.filter(|&it| model.constant(it).is_none()).filter_map(shape_of));
        let batch = generator.recipe.batch;
        let length = generator.recipe.length;
        let mut widths = Vec::new();
        let mut others = Vec::new();
        for &node in &self.following {
            let groups = match model.module[node].attributes.get("group") {
                Some(&AttributeValue::Int(groups)) => usize::try_from(groups).unwrap_or(1),
                _ => 1,
            };
            for operand in model.module.operands(node) {
                let fact = &self.operands[&operand];
                let shape = fact.shape().unwrap_or_default().to_vec();
                widths.extend(shape.iter().rev().map(|size| size.saturating_mul(groups)));
                // A list of integers may be the shape that the value is to be given.
                let sizes = fact.elements().into_iter().flatten();
                others.push(Vec::from_iter(sizes.map(|size| generator.known_size(&size).unwrap_or(0).max(1))));
                if !model.has_weights(node) {
                    // The value may reach this node with its channels last.
                    others.extend(
                        shape.last().filter(|_| shape.len() == 4).map(|&last| vec![shape[0], last, shape[1], shape[2]]),
                    );
                    others.push(shape);
                }
            }
        }
        let mut seen = BTreeSet::new();
        let distinct = widths.into_iter().chain([4]).filter(|&width| width > 1 && seen.insert(width));
        let widths = Vec::from_iter(distinct.take(WIDTHS));
        for &width in &widths {
            shapes.extend([vec![batch + 1, width], vec![batch, length, width], vec![width]]);
        }
        for side in SIDES {
            for &width in widths.iter().chain(&[1]) {
                shapes.extend([
                    vec![batch, width, side, side],
                    vec![batch, side, side, width],
                    vec![batch, width, side],
                ]);
            }
        }
        shapes.extend(widths.iter().map(|&width| vec![batch, width, SIDES[1], SIDES[1], SIDES[1]]));
        shapes.extend(others.into_iter().filter(|shape| (2..=8).contains(&shape.len())).take(WIDTHS));
        shapes.push(Vec::new());
        shapes
    }

    /// How many of the following nodes accept the type, up to the first that does not.
    fn accepting(&self, ty: &TensorType) -> usize {
        let mut assumed = HashMap::from_iter([(self.value, Fact::from(ty.clone()))]);
        let accepts = |&&node: &&NodeId| self.infer(node, &assumed).map(|results| assumed.extend(results)).is_some();
        self.following.iter().take_while(accepts).count()
    }
}
