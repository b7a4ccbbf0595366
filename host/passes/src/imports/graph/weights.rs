//! Queries on weights that need no copy of them.

use std::cmp::Ordering;

use foldhash::HashMap;
use tensorcell_ir::{DType, Def, Module, Tensor, ValueId};
use tensorcell_sandbox::{HostResult, Meter};

use crate::editor::FUEL_PER_EDIT;
use crate::imports::data::charge_copy;

/// The least and the greatest element, ignoring NaN.
pub(super) fn range(tensor: &Tensor, meter: &mut Meter) -> HostResult<Option<(f64, f64)>> {
    meter.charge(tensor.len() as u64)?;
    let range = if tensor.dtype() == DType::F32 {
        let elements = tensor.bytes().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
        let (least, most) = elements.fold((f32::INFINITY, f32::NEG_INFINITY), |(a, b), x| (a.min(x), b.max(x)));
        Some((least.into(), most.into()))
    } else {
        charge_copy(meter, tensor.len().saturating_mul(8))?;
        let widen = |(a, b): (f64, f64), x| (a.min(x), b.max(x));
        tensor.to_f64s().map(|elements| elements.into_iter().fold((f64::INFINITY, f64::NEG_INFINITY), widen))
    };
    Ok(range.filter(|(least, most)| least <= most))
}

/// Orders tensors, reading their data only as far as it is equal, and counting how far that is.
fn compare(a: &Tensor, b: &Tensor, read: &mut u64) -> Ordering {
    const STEP: usize = 1024;
    let form = |tensor: &Tensor| (tensor.dtype() as u32, tensor.len());
    (form(a), a.shape(), a.strings()).cmp(&(form(b), b.shape(), b.strings())).then_with(|| {
        if a.bytes().as_ptr() == b.bytes().as_ptr() {
            return Ordering::Equal;
        }
        let pieces = a.bytes().chunks(STEP).zip(b.bytes().chunks(STEP)).inspect(|(a, _)| *read += a.len() as u64);
        pieces.map(|(a, b)| a.cmp(b)).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    })
}

/// Finds equal constants by sorting. That never reads a weight whose type and shape are unique, and takes at most
/// n log n comparisons of weights with a long common prefix, such as masks.
pub(super) fn duplicates(module: &Module, meter: &mut Meter) -> HostResult<Vec<(u32, u32)>> {
    let weights = module.graphs_within(Module::MAIN).into_iter().flat_map(|graph| module.weights(graph));
    let constants = weights.filter(|&value| module[value].def == Def::Constant);
    let mut constants = Vec::from_iter(constants.filter_map(|value| Some((value, module.constant(value)?))));
    meter.charge_each(constants.len() + module.node_bound() / 16, FUEL_PER_EDIT)?;
    let mut read = 0;
    let mut pairs = Vec::new();
    // The sort is stable, so outer graphs and earlier constants stay first.
    constants.sort_by(|a, b| compare(a.1, b.1, &mut read));
    for equal in constants.chunk_by(|a, b| compare(a.1, b.1, &mut read).is_eq()).filter(|equal| equal.len() > 1) {
        let mut kept = HashMap::<_, ValueId>::default();
        for &(value, _) in equal {
            let outwards = |&graph: &_| Some(module[module.graph(graph).ok()?.parent?].graph);
            match std::iter::successors(Some(module[value].graph), outwards).find_map(|graph| kept.get(&graph)) {
                Some(original) => pairs.push((value.0, original.0)),
                None => _ = kept.insert(module[value].graph, value),
            }
        }
    }
    meter.charge(read / 8)?;
    Ok(pairs)
}
