//! The numeric check: it tests that a pass has not changed what the model computes.
//!
//! For each sample, the old model is [recorded](recording) node by node, and the new one is [compared](comparison) with
//! the recording. Each changed [region] also runs [in isolation](isolated), on random values. The check passes once
//! every change has been covered in this way, and is reported as impossible if one never is.

mod changes;
mod comparison;
mod coverage;
mod difference;
mod discontinuities;
mod draw;
mod equivalence;
mod evaluator;
mod isolated;
mod items;
mod measure;
mod prepared;
mod recording;
mod region;
mod resized;
mod roles;
mod samples;
mod search;
mod seeds;
mod session;
mod synthesis;
mod thresholds;
mod values;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tensorcell_base::Message;
use tensorcell_ir::{Module, ValueId};
use tensorcell_runtime::Error;
use tensorcell_sandbox::{RelativeMeter, escape};

use self::changes::{Changes, SharedIds};
use self::equivalence::EquivalenceCheck;
use self::evaluator::Resources;
pub(crate) use self::measure::Ranges;
use self::prepared::Prepared;
pub(crate) use self::prepared::inline_functions;
pub(crate) use self::resized::{Intended, Rejection, Resized};
use self::samples::Inputs;
use self::search::Search;
use crate::{Check, Operators};

/// Which passes are checked, and on what. Third-party passes always are.
#[derive(Clone, Debug, Default)]
pub(crate) struct Checking {
    pub standard: bool,
    /// If there are none, sample inputs are generated.
    pub inputs: Inputs,
    /// Whether a change that cannot be checked is kept.
    pub allows_unchecked: bool,
    /// Makes a model in a foreign dialect runnable.
    pub lowering: Option<&'static crate::Lowering>,
    pub operators: Operators,
    /// Reads other files for the passes.
    pub formats: Option<Arc<dyn crate::Formats>>,
    /// For the check of `make-dynamic`.
    pub intended: Intended,
}

impl Checking {
    /// Refuses given inputs that do not suit the model, before any pass has run.
    pub fn validate(&self, module: &Module) -> Result<(), Error> {
        if self.inputs.is_empty() {
            return Ok(());
        }
        let inputs = || module[Module::MAIN].inputs.iter().map(|&input| &module[input]);
        let required = || inputs().filter(|input| samples::is_required(input));
        let by_name: HashMap<_, _> = inputs().map(|input| (input.name.as_str(), input)).collect();
        for (name, tensor) in &self.inputs {
            let Some(input) = by_name.get(name.as_str()) else {
                let known = required().map(|input| input.name.to_string()).collect();
                return Err(Error::UnknownInput { name: name.to_string(), known });
            };
            if !input.fact.ty.agrees(&tensor.ty().into()) {
                let expected = input.declared.as_deref().unwrap_or(&input.fact.ty).to_string();
                return Err(Error::InputType { name: name.to_string(), expected, found: tensor.ty().to_string() });
            }
        }
        let given: HashSet<_> = self.inputs.iter().map(|(name, _)| name.as_str()).collect();
        let missing = required().filter(|input| !given.contains(input.name.as_str()));
        let missing = Vec::from_iter(missing.map(|input| format!("{:?}", input.name)));
        if missing.is_empty() { Ok(()) } else { Err(Error::MissingInputs(missing)) }
    }

    /// Runs the module from before the passes and the one from after them on the same inputs. The error says how they
    /// differ by more than rounding, or than the `tolerance` that the passes declare.
    pub fn check(
        &self,
        before: &Module,
        after: &Module,
        tolerance: Option<f64>,
        meter: &Arc<RelativeMeter>,
    ) -> Result<Check, String> {
        let impossible = |reason: Message| Ok(Check::Impossible(reason.map_text(escape)));
        same_interface(before, after)?;
        let runnable = |module: &Module| match self.lowering_for(module) {
            Some(lowering) => lowering.lowered(module),
            None => Ok(module.clone()),
        };
        let (mut old, mut new) = match (runnable(before), runnable(after)) {
            (Ok(old), Ok(new)) => (old, new),
            (Err(crate::Error::CannotLower(_)), _) => (before.clone(), after.clone()),
            (Err(error), _) | (_, Err(error @ crate::Error::CannotLower(_))) => return impossible(error.message()),
            (_, Err(error)) => return Err(format!("the model no longer runs: {error}")),
        };
        let shared = SharedIds { nodes: before.node_bound(), values: before.value_bound() };
        seeds::seed_kept(&mut old, &mut new, shared.nodes);
        for module in [&mut old, &mut new] {
            if let Err(reason) = inline_functions(module, &self.operators) {
                return impossible(reason.into());
            }
            seeds::seed_rest(module, shared.nodes);
        }
        let [old, new] = [old, new].map(|module| Prepared::new(module, &self.operators, meter));
        let changes = Changes::new(&old, &new, shared);
        let resources = Resources::new(meter);
        let mut equivalence = EquivalenceCheck::new(&changes, &resources, tolerance.unwrap_or(0.));
        let mut search = Search::new(&old, &self.inputs, meter);
        search.run(&mut equivalence).map_err(|mismatch| mismatch.message)?;
        if let Some(mismatch) = equivalence.coverage.unresolved_mismatch() {
            return Err(mismatch.into());
        }
        equivalence.coverage.gap().map_or(Ok(Check::Passed), |gap| impossible(search.explain(gap)))
    }
}

/// An error unless whoever ran `before` can run `after` in the same way.
fn same_interface(before: &Module, after: &Module) -> Result<(), String> {
    let names = |module: &Module, values: &[ValueId]| Vec::from_iter(values.iter().map(|&it| module[it].name.clone()));
    let old = &before[Module::MAIN];
    let new = &after[Module::MAIN];
    let mut unmatched: HashMap<_, _> = old.inputs.iter().map(|&it| (&before[it].name, &before[it])).collect();
    for input in new.inputs.iter().map(|&input| &after[input]) {
        match unmatched.remove(&input.name) {
            None if input.weight.is_none() => return Err(format!("it needs the new input {:?}", input.name)),
            Some(old) if old.declared != input.declared => {
                return Err(format!("input {:?} has another type", input.name));
            }
            _ => {}
        }
    }
    if let Some(name) = unmatched.into_keys().min() {
        return Err(format!("input {name:?} is gone"));
    }
    if names(before, &old.outputs) == names(after, &new.outputs) { Ok(()) } else { Err("it has other outputs".into()) }
}

#[cfg(test)]
mod tests;
