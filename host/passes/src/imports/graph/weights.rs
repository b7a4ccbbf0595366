//! Queries on weights that need no copy of them.

use std::cell::OnceCell;
use std::cmp::Ordering;

use foldhash::HashMap;
use tensorcell_ir::{Bytes, DType, Def, Module, Prefix, Tensor, ValueId};
use tensorcell_sandbox::{HostResult, Meter};

use crate::editor::FUEL_PER_EDIT;

/// The least and the greatest element, ignoring NaN.
pub(super) fn range(tensor: &Tensor, meter: &mut Meter) -> HostResult<Option<(f64, f64)>> {
    meter.charge(tensor.effort().work.saturating_add(tensor.len() as u64))?;
    let dtype = tensor.dtype();
    if dtype.bits() < 8 {
        return Ok(None);
    }
    let mut least = f64::INFINITY;
    let mut most = f64::NEG_INFINITY;
    let mut chunks = tensor.chunks();
    while let Some(chunk) = chunks.next_chunk() {
        meter.check_time()?;
        let (own_least, own_most) = if dtype == DType::F32 {
            let elements = chunk.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
            let (least, most) = elements.fold((f32::INFINITY, f32::NEG_INFINITY), |(a, b), x| (a.min(x), b.max(x)));
            (least.into(), most.into())
        } else {
            let count = chunk.len() / (dtype.bits() / 8);
            meter.charge_each(count, 8)?;
            let part = Tensor::from_bytes(dtype, &[count], Bytes::copy_from_slice(chunk));
            let Some(elements) = part.ok().and_then(|part| part.to_f64s()) else { return Ok(None) };
            elements.into_iter().fold((least, most), |(a, b), x| (a.min(x), b.max(x)))
        };
        least = least.min(own_least);
        most = most.max(own_most);
    }
    Ok((least <= most).then_some((least, most)))
}

/// A constant, with what is cheap to know about it.
struct Candidate<'a> {
    tensor: &'a Tensor,
    prefix: OnceCell<Box<Option<Prefix>>>,
}

impl<'a> Candidate<'a> {
    fn new(tensor: &'a Tensor) -> Self {
        Self { tensor, prefix: OnceCell::new() }
    }

    fn prefix(&self) -> &Option<Prefix> {
        self.prefix.get_or_init(|| Box::new(self.tensor.prefix()))
    }

    /// Orders tensors, reading their data only as far as it is equal, and adding the work to `fuel`.
    fn compare(&self, other: &Self, fuel: &mut u64) -> Ordering {
        let a = self.tensor;
        let b = other.tensor;
        let form = |tensor: &Tensor| (tensor.dtype() as u32, tensor.len());
        (form(a), a.shape(), a.strings()).cmp(&(form(b), b.shape(), b.strings())).then_with(|| {
            if a.byte_size() < Tensor::LARGE_BYTES {
                const STEP: usize = 1024;
                let pieces = a.bytes().chunks(STEP).zip(b.bytes().chunks(STEP));
                let mut orders = pieces.inspect(|(a, _)| *fuel += a.len() as u64 / 8).map(|(a, b)| a.cmp(b));
                return orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal);
            }
            if self.prefix() != other.prefix() {
                return self.prefix().cmp(other.prefix());
            }
            let mut read = 0;
            let order = a.compare_bytes(b, &mut read);
            let work_per_byte = a.effort().work.saturating_add(b.effort().work) as f64 / a.byte_size() as f64;
            *fuel = fuel.saturating_add(read / 8 + (read as f64 * work_per_byte) as u64);
            order
        })
    }
}

/// Whether two constants are known to be equal. Neither is computed in full unless they are equal, or nearly so.
pub(super) fn are_equal(a: &Tensor, b: &Tensor, meter: &mut Meter) -> HostResult<bool> {
    if a.effort().is_indivisible || b.effort().is_indivisible {
        return Ok(a.shares_data(b) && a.shape() == b.shape());
    }
    let mut fuel = if a.strings().is_some() { a.byte_size() as u64 / 8 } else { 0 };
    let is_equal = Candidate::new(a).compare(&Candidate::new(b), &mut fuel).is_eq();
    meter.charge(fuel).map(|()| is_equal)
}

/// Finds equal constants by sorting. That never reads a weight whose type and shape are unique, and takes at most
/// n log n comparisons of weights with a long common prefix, such as masks. It leaves out those that would have to be
/// computed in full to read any of them.
pub(super) fn duplicates(module: &Module, meter: &mut Meter) -> HostResult<Vec<(u32, u32)>> {
    let weights = module.graphs_within(Module::MAIN).into_iter().flat_map(|graph| module.weights(graph));
    let constants = weights.filter(|&value| module[value].def == Def::Constant);
    let candidate =
        |value| Some((value, Candidate::new(module.constant(value).filter(|it| !it.effort().is_indivisible)?)));
    let mut constants = Vec::from_iter(constants.filter_map(candidate));
    meter.charge_each(constants.len() + module.node_bound() / 16, FUEL_PER_EDIT)?;
    let mut fuel = 0;
    let mut pairs = Vec::new();
    // The sort is stable, so outer graphs and earlier constants stay first.
    constants.sort_by(|a, b| a.1.compare(&b.1, &mut fuel));
    for equal in constants.chunk_by(|a, b| a.1.compare(&b.1, &mut fuel).is_eq()).filter(|equal| equal.len() > 1) {
        let mut kept = HashMap::<_, ValueId>::default();
        for &(value, _) in equal {
            let outwards = |&graph: &_| Some(module[module.graph(graph).ok()?.parent?].graph);
            match std::iter::successors(Some(module[value].graph), outwards).find_map(|graph| kept.get(&graph)) {
                Some(original) => pairs.push((value.0, original.0)),
                None => _ = kept.insert(module[value].graph, value),
            }
        }
    }
    meter.charge(fuel)?;
    Ok(pairs)
}
