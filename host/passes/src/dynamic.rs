//! The host's part in the pass `make-dynamic`: the check, and the declarations that a pass cannot read.

use foldhash::HashSet;
use tensorcell_ir::{Dim, Module, Name, Tensor, Type, ValueId};
use tensorcell_sandbox::{Account, ErrorKind, escape};

use crate::check::{Checking, Intended, Rejection, Resized};
use crate::rules::Rules;
use crate::schedule::Step;
use crate::{Check, Error, PassReport, Schedule};

/// The standard pass that makes fixed sizes dynamic.
pub const MAKE_DYNAMIC: &str = "make-dynamic";

impl Schedule {
    /// Tells the check of [`MAKE_DYNAMIC`] which `sizes` the new names are about to get, and gives it `inputs` for a
    /// model that refuses generated ones.
    pub fn intending(mut self, sizes: Vec<(Name, usize)>, inputs: &[(String, Tensor)]) -> Self {
        let inputs = inputs.iter().map(|(name, tensor)| (name.into(), tensor.clone())).collect();
        self.checking.intended = Intended { sizes, inputs };
        self
    }
}

impl Step {
    /// Runs [`MAKE_DYNAMIC`], and leaves the module as it was unless the result passes the check.
    pub(crate) fn make_dynamic(
        &self,
        module: &mut Module,
        rules: &Rules,
        checking: &Checking,
        account: &mut Account,
        report: &mut PassReport,
    ) -> Result<bool, Error> {
        let before = module.clone();
        // Axes of one name are equal, and a scalar is one: the check tests the result on the same terms.
        module.infer(&**rules);
        let outcome = self.transact(module, rules, checking, account, report).map_err(blame_model);
        let outcome = outcome.and_then(|(changes, _)| {
            report.count(module, &changes);
            let sizes = redeclare_inputs(&before, module, &checking.intended)?;
            restore_output_names(&before, module);
            module.infer_assuming(before.assumptions(), &**rules);
            let is_edited = !changes.edited.is_empty() || !changes.added.is_empty();
            report.log.extend(shared_inputs(&before, module).iter().map(|note| escape(note)));
            report.check = match checking.check_resized([&before, module], &sizes, is_edited) {
                Ok(lines) => {
                    report.log.extend(lines.iter().map(|line| escape(&format!("checked {line}"))));
                    Check::Passed
                }
                Err(Rejection::Wrong(reason)) => return Err(Error::CannotResize(escape(&reason))),
                Err(Rejection::Impossible(reason)) if checking.allows_unchecked => {
                    Check::Impossible(reason.map_text(escape))
                }
                Err(Rejection::Impossible(reason)) => {
                    let plugin = self.plugin.label().into();
                    return Err(Error::Unchecked { plugin, pass: self.name.clone(), reason: reason.map_text(escape) });
                }
            };
            Ok(true)
        });
        if outcome.is_err() {
            *module = before;
        }
        outcome
    }
}

/// The pass's refusals, and the host's of its edits, are about the model.
fn blame_model(error: Error) -> Error {
    if let Error::Plugin { error, .. } = &error
        && let ErrorKind::Failed(reason) | ErrorKind::Misuse(reason) = &error.kind
    {
        return Error::CannotResize(reason.clone());
    }
    error
}

fn declared_dims(module: &Module, value: ValueId) -> &[Dim] {
    module[value].declared.as_ref().and_then(|ty| ty.tensor()?.dims.as_deref()).unwrap_or_default()
}

/// Keeps the new names of the axes that were fixed, and restores the others, which a pass cannot read exactly.
fn redeclare_inputs(before: &Module, module: &mut Module, intended: &Intended) -> Result<Vec<Resized>, Error> {
    let mut sizes = Vec::<Resized>::new();
    for input in module[Module::MAIN].inputs.clone() {
        let mut dims = declared_dims(before, input).to_vec();
        for (axis, (dim, new)) in dims.iter_mut().zip(declared_dims(module, input)).enumerate() {
            let Some((old, name)) = dim.known().and_then(|old| usize::try_from(old).ok()).zip(new.name()) else {
                continue;
            };
            *dim = new.clone();
            match sizes.iter().find(|size| size.name == *name) {
                Some(size) if size.old == old => {}
                Some(size) => {
                    let reason = format!("the name {name:?} is given to the sizes {} and {old}", size.old);
                    return Err(Error::CannotResize(escape(&reason)));
                }
                None => {
                    let is_temporary = intended.sizes.iter().any(|(own, _)| own == name);
                    let place = || format!("axis {axis} of {:?}", module[input].name);
                    sizes.push(Resized {
                        name: name.clone(),
                        old,
                        label: if is_temporary { place() } else { name.to_string() },
                    });
                }
            }
        }
        let declared = before[input].declared.as_deref();
        let with_dims =
            |ty: &Type| if dims.is_empty() { ty.clone() } else { ty.map_dims(&|axis, _| dims[axis].clone()) };
        module.declare(input, declared.map(with_dims));
    }
    Ok(sizes)
}

/// Gives the dynamic axes of outputs their names back, where the pass has none for them.
fn restore_output_names(before: &Module, module: &mut Module) {
    for (&old, new) in before[Module::MAIN].outputs.iter().zip(module[Module::MAIN].outputs.clone()) {
        let name = |axis| declared_dims(before, old).get(axis).filter(|dim: &&Dim| dim.name().is_some());
        let named = |axis, dim: &Dim| name(axis).filter(|_| *dim == Dim::Unknown).unwrap_or(dim).clone();
        module.declare(new, module[new].declared.as_ref().map(|ty| ty.map_dims(&named)));
    }
}

/// Notes on the inputs that were left out, but have an old size at the same axis as an input that has changed.
fn shared_inputs(before: &Module, module: &Module) -> Vec<String> {
    let (changed, kept): (Vec<ValueId>, Vec<_>) =
        module[Module::MAIN].inputs.iter().partition(|&&input| module[input].declared != before[input].declared);
    let mut old_sizes = HashSet::default();
    for input in changed {
        let axes = declared_dims(before, input).iter().zip(declared_dims(module, input)).enumerate();
        old_sizes.extend(axes.filter(|(_, (old, new))| old != new).map(|(axis, (old, _))| (axis, old)));
    }
    let note = |input: ValueId| {
        let (axis, size) = declared_dims(module, input).iter().enumerate().find(|it| old_sizes.contains(it))?;
        let name = &module[input].name;
        Some(format!("input {name:?} keeps the size {size} at axis {axis}; give its shape too if that should change"))
    };
    kept.into_iter().filter(|&input| module[input].weight.is_none()).filter_map(note).collect()
}
