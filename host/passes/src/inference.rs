//! Type inference that is charged to a pass's meter.

use std::cell::RefCell;

use tensorcell_ir::{Argument, AttributeValue, Contents, Dim, EditRules, Fact, Facts, Site, Type, TypeRules};
use tensorcell_sandbox::{ErrorKind, HostResult, Meter};

use crate::editor::{FUEL_PER_EDIT, FUEL_PER_VISIT};
use crate::imports::data::attribute_size;
use crate::rules::Rules;

/// The bytes that are counted for any value cover a type of this [size](type_size).
const USUAL_TYPE_SIZE: usize = 12;
/// An axis, with the symbol that it gets if its size is unknown.
const BYTES_PER_AXIS: usize = 128;
/// No rule reads a longer list of integers from a constant, unless it has an output for each.
const MAX_LIST_LENGTH: usize = 1 << 20;

/// Lets `work` infer types. Once the budget is spent, all types are unknown, so it ends at once.
pub(crate) fn with_metered_rules<R>(
    rules: &Rules,
    meter: &mut Meter,
    work: impl FnOnce(&dyn EditRules) -> R,
) -> HostResult<R> {
    let metered = MeteredRules { rules, meter: RefCell::new(Ok(meter)) };
    let result = work(&metered);
    metered.meter.into_inner().map(|_| result)
}

/// How many parts and axes a type has, which approximates the cost of visiting it.
pub(crate) fn type_size(ty: &Type) -> usize {
    let axes = ty.elements().and_then(|ty| ty.dims.as_ref()).map_or(0, |dims| dims.len());
    1 + axes + ty.parts().iter().map(type_size).sum::<usize>()
}

struct MeteredRules<'a> {
    rules: &'a Rules,
    meter: RefCell<Result<&'a mut Meter, ErrorKind>>,
}

impl MeteredRules<'_> {
    fn apply(&self, meter: &mut Meter, site: &Site<'_>) -> HostResult<Result<Facts, String>> {
        let lists = site.attributes.0.iter().filter(|it| !matches!(it.value, AttributeValue::Int(_)));
        meter.charge(FUEL_PER_EDIT + lists.map(|it| attribute_size(&it.value) as u64 / 2).sum::<u64>())?;
        site.inputs.iter().flatten().try_for_each(|input| meter.charge(input_fuel(input)))?;
        let facts = self.rules.infer(site);
        self.rules.charge(meter)?;
        match &facts {
            Ok(facts) => meter.allocate(facts.iter().map(extra_bytes).sum())?,
            // The node keeps it, and it may quote an attribute.
            Err(fault) => meter.allocate(fault.len())?,
        }
        Ok(facts)
    }
}

impl EditRules for MeteredRules<'_> {
    fn check_schema(&self, site: &Site<'_>) -> Result<(), String> {
        self.rules.check_schema(site)
    }

    fn check_portable(&self, site: &Site<'_>, results: &[Option<&Fact>]) -> Result<(), String> {
        self.rules.check_portable(site, results)
    }
}

impl TypeRules for MeteredRules<'_> {
    fn infer(&self, site: &Site<'_>) -> Result<Facts, String> {
        let state = &mut *self.meter.borrow_mut();
        let Ok(meter) = state else { return Ok(Facts::new()) };
        self.apply(meter, site).unwrap_or_else(|kind| {
            *state = Err(kind);
            Ok(Facts::new())
        })
    }

    fn arguments(&self, site: &Site<'_>) -> Vec<Argument> {
        let state = &mut *self.meter.borrow_mut();
        let Ok(meter) = state else { return Vec::new() };
        if let Err(kind) = site.inputs.iter().flatten().try_for_each(|input| meter.charge(input_fuel(input))) {
            *state = Err(kind);
        }
        self.rules.arguments(site)
    }
}

/// The fuel that a rule may spend on an input.
fn input_fuel(input: &Fact) -> u64 {
    let contents = match &input.contents {
        Contents::Symbolic(elements) => elements.iter().filter(|it| matches!(it, Dim::Symbolic(_))).count() * 100,
        Contents::Constant(list) if list.shape().len() == 1 && list.dtype().is_integer() => {
            list.len().min(MAX_LIST_LENGTH)
        }
        _ => 0,
    };
    type_size(&input.ty) as u64 * FUEL_PER_VISIT + contents as u64
}

fn extra_bytes(fact: &Fact) -> usize {
    type_size(&fact.ty).saturating_sub(USUAL_TYPE_SIZE) * BYTES_PER_AXIS
}
