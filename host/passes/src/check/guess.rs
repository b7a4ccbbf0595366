//! A type for a value that the original model cannot compute, such as the result of a vendor's operator.
//!
//! It keeps to what inference knows, since a pass may have relied on that. The rest is chosen so that the nodes after
//! the value accept it.

use std::collections::BTreeSet;

use foldhash::HashMap;
use tensorcell_ir::{AttributeValue, Contents, DType, Dim, Fact, NodeId, Site, TensorType, Type, Use, ValueId};
use tensorcell_ops::Value;

use super::evaluator::Evaluator;
use super::values::Generator;
use crate::rules::version;

/// How many nodes after a value get a say in its type.
const LOOKAHEAD: usize = 24;
/// How many numbers of channels are tried.
const WIDTHS: usize = 8;
/// The side of an image, large enough for a few strides.
const SIDE: usize = 16;

/// Nothing, if no value that we can make is sure to be possible.
pub(super) fn made_up(evaluator: &Evaluator<'_>, generator: &mut Generator, id: ValueId) -> Option<Value> {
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
        let (mut pending, mut following) = (BTreeSet::from_iter(readers(value)), Vec::new());
        while let Some((_, node)) = pending.pop_first().filter(|_| following.len() < LOOKAHEAD) {
            following.push(node);
            pending.extend(model.module[node].outputs.iter().flatten().flat_map(|&output| readers(output)));
        }
        Self { evaluator, value, following }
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
                generator.free_axes += 1;
                let usual = if axis == 0 && dims.len() > 1 { recipe.batch } else { recipe.length };
                recipe.size(generator.free_axes - 1, usual)
            });
            generator.sizes.extend(hint.filter(|hint| hint.is_proper_name()).map(|hint| (hint.clone(), size)));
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
        let (batch, length) = (generator.recipe.batch, generator.recipe.length);
        let (mut widths, mut others) = (Vec::new(), Vec::new());
        for &node in &self.following {
            let groups = match model.module[node].attributes.get("group") {
                Some(&AttributeValue::Int(groups)) => usize::try_from(groups).unwrap_or(1),
                _ => 1,
            };
            for operand in model.inputs(node).flatten() {
                let shape = shape_of(operand).unwrap_or_default();
                widths.extend(shape.iter().rev().map(|size| size.saturating_mul(groups)));
                // A list of integers may be the shape that the value is to be given.
                let sizes = model.module[operand].fact.elements().into_iter().flatten();
                let target = Vec::from_iter(sizes.map(|size| generator.known_size(&size).unwrap_or(0).max(1)));
                others.extend([target, shape].into_iter().filter(|shape| shape.len() > 1));
            }
        }
        let mut seen = BTreeSet::new();
        for width in widths.into_iter().chain([4]).filter(|&width| width > 1 && seen.insert(width)).take(WIDTHS) {
            shapes.extend([vec![batch + 1, width], vec![batch, length, width], vec![batch, width, SIDE, SIDE]]);
            shapes.extend([vec![batch, width, SIDE], vec![batch, SIDE, SIDE, width], vec![width]]);
            shapes.extend([vec![batch, width, SIDE, SIDE, SIDE], vec![batch, 1, SIDE, SIDE]]);
        }
        shapes.extend(others.into_iter().take(WIDTHS));
        shapes.push(Vec::new());
        shapes
    }

    /// How many of the following nodes accept the type, up to the first that does not.
    fn accepting(&self, ty: &TensorType) -> usize {
        let (module, registry) = (&self.evaluator.model.module, &self.evaluator.model.registry);
        let mut facts = HashMap::from_iter([(self.value, Fact::from(ty.clone()))]);
        let mut accepts = |id: NodeId| {
            let node = &module[id];
            let computed = |input: ValueId| self.evaluator.get(self.evaluator.model.source(input)).map(|it| it.fact());
            let fact =
                |input| facts.get(&input).cloned().or_else(|| computed(input)).unwrap_or(module[input].fact.clone());
            let inputs = Vec::from_iter(node.inputs.iter().map(|input| input.map(fact)));
            let site = Site {
                op: &node.op,
                version: version(module, &node.op),
                attributes: &node.attributes,
                inputs: &Vec::from_iter(inputs.iter().map(Option::as_ref)),
                outputs: node.outputs.len(),
                module: Some(module),
            };
            let Ok(results) = registry.facts(&site) else { return false };
            facts.extend(node.outputs.iter().zip(results).filter_map(|(&output, fact)| Some((output?, fact))));
            true
        };
        self.following.iter().take_while(|&&node| accepts(node)).count()
    }
}
