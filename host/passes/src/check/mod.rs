//! The numeric check: the sandbox protects the machine, and this protects what the model means.

mod allowance;
mod compare;
mod roles;
mod runner;
mod samples;
mod seeds;
mod steps;
mod values;

use tensorcell_ir::{Module, Name, Tensor, ValueId};
use tensorcell_ops::Functions;
use tensorcell_runtime::Error;
use tensorcell_sandbox::{Cancel, escape};

pub(crate) use self::allowance::{Allowance, Cost};
use self::compare::Expected;
use self::runner::{Runner, explain, is_our_limit};
use self::samples::{Inputs, Recipe, Sampler};
use self::steps::Tape;
use crate::lowering::lowered;
use crate::rules::Rules;
use crate::{Check, Operators};

/// Which passes are checked, and on what. Third-party passes always are.
#[derive(Clone, Debug, Default)]
pub(crate) struct Checking {
    pub standard: bool,
    /// If there are none, samples are made.
    pub inputs: Inputs,
    pub operators: Operators,
}

/// Inputs, and what the model made of them before the pass.
struct Sample {
    inputs: Inputs,
    outputs: Vec<Expected>,
    tape: Tape,
}

impl Checking {
    /// Refuses given inputs that do not suit the model, before any pass has run.
    pub fn validate(&self, module: &Module) -> Result<(), Error> {
        if self.inputs.is_empty() {
            return Ok(());
        }
        let inputs = || module[Module::MAIN].inputs.iter().map(|&input| &module[input]);
        let required = || inputs().filter(|input| samples::is_required(input));
        for (name, tensor) in &self.inputs {
            let Some(input) = inputs().find(|input| input.name == *name) else {
                let known = required().map(|input| input.name.to_string()).collect();
                return Err(Error::UnknownInput { name: name.to_string(), known });
            };
            if !input.fact.ty.agrees(&tensor.ty().into()) {
                let expected = input.declared.as_deref().unwrap_or(&input.fact.ty).to_string();
                return Err(Error::InputType { name: name.to_string(), expected, found: tensor.ty().to_string() });
            }
        }
        let missing = required().filter(|input| self.inputs.iter().all(|(name, _)| *name != input.name));
        let missing = Vec::from_iter(missing.map(|input| format!("{:?}", input.name)));
        if missing.is_empty() { Ok(()) } else { Err(Error::MissingInputs(missing)) }
    }

    /// Runs a module, and what passes made of it, on the same inputs. The error says how they differ.
    pub fn check(
        &self,
        before: &Module,
        after: &Module,
        allowance: &mut Allowance,
        cancel: &Cancel,
    ) -> Result<Check, String> {
        let impossible = |reason: String| Ok(Check::Impossible(escape(&reason)));
        let gauge = allowance.gauge(cancel);
        same_interface(before, after)?;
        let runnable = |module: &Module| if module.is_mxnet() { lowered(module, cancel) } else { Ok(module.clone()) };
        let (mut old, mut new) = match (runnable(before), runnable(after)) {
            (Ok(old), Ok(new)) => (old, new),
            (Err(error), _) | (_, Err(error @ crate::Error::CannotLower(_))) => return impossible(error.to_string()),
            (_, Err(error)) => return Err(format!("the model no longer runs: {error}")),
        };
        if let Err(error) = seeds::seed_alike(&mut old, &mut new) {
            return impossible(error.to_string());
        }
        // The calls of such a function would share its seeds, and no longer once a pass has inlined them.
        if !seeds::random_in_functions(before).is_empty() {
            return impossible("a function of the model draws random numbers".into());
        }
        let rules = Rules::new(&self.operators, before);
        for module in [&mut old, &mut new] {
            if let Err((op, why)) = Functions::of(module).inline_all(module) {
                return impossible(format!("the function {op} cannot run: {why}"));
            }
            // Whatever the passes have inferred so far.
            module.infer(&*rules);
        }
        let share = compare::share_in(&old);
        let runner = Runner::new(old.clone(), &self.operators, share, &gauge).map_err(|error| explain(&error));
        let samples = runner.and_then(|runner| self.samples(&old, runner, share));
        allowance.note_old(&gauge, samples.is_ok());
        let samples = match samples {
            _ if let Some(kind) = gauge.overrun() => {
                return impossible(format!("as the passes before left it, the model is too dear to run: {kind}"));
            }
            Ok(samples) => samples,
            Err(reason) => return impossible(reason),
        };
        let gauge = allowance.gauge(cancel);
        let first_difference = Runner::new(new, &self.operators, share, &gauge).and_then(|mut runner| {
            for sample in samples {
                let (found, _) = runner.run(&sample.inputs, sample.tape.rewound())?;
                // Where their numbers could differ, an earlier tensor holds that number.
                for (expected, (label, found)) in sample.outputs.iter().zip(&found) {
                    if let Err(difference) = expected.distance(found) {
                        return Ok(Some(format!("{label} {difference}")));
                    }
                }
            }
            Ok(None)
        });
        allowance.overrun = gauge.overrun();
        match first_difference {
            Ok(difference) => difference.map_or(Ok(Check::Passed), Err),
            Err(error) if is_our_limit(&error) => impossible(format!("after the pass, {}", explain(&error))),
            Err(error) => Err(format!("the model no longer runs: {error}")),
        }
    }

    /// At least one sample on which the module runs, or why there is none.
    fn samples(&self, module: &Module, mut runner: Runner, share: f64) -> Result<Vec<Sample>, String> {
        let record = |runner: &mut Runner, inputs: Inputs| {
            let (outputs, tape) = runner.run(&inputs, Tape::default()).map_err(|error| explain(&error))?;
            if !outputs.iter().any(|(_, it)| compare::is_telling(it)) {
                return Err("the outputs are empty or not finite".to_owned());
            }
            Ok(Sample { inputs, outputs: outputs.into_iter().map(|(_, it)| Expected::new(it, share)).collect(), tape })
        };
        if !self.inputs.is_empty() {
            // A pass that declared so may have taken inputs away.
            let remains =
                |(name, _): &&(Name, Tensor)| module[Module::MAIN].inputs.iter().any(|&it| module[it].name == *name);
            let sample = record(&mut runner, self.inputs.iter().filter(remains).cloned().collect());
            return Ok(vec![sample.map_err(|reason| format!("on the given inputs, {reason}"))?]);
        }
        let (sampler, mut samples, mut obstacle) = (Sampler::new(module), Vec::new(), None);
        for (seed, series) in (0..).zip(Recipe::series()) {
            let mut last = None;
            for recipe in series {
                let sample = match sampler.inputs(&recipe, seed) {
                    _ if !runner.may_go_on() && (obstacle.is_some() || !samples.is_empty()) => break,
                    // Recipes that differ in free sizes are alike for a model that has none.
                    Ok(inputs) if last.as_ref() == Some(&inputs) => continue,
                    Ok(inputs) => {
                        last = Some(inputs.clone());
                        record(&mut runner, inputs).map_err(|reason| format!("on sample inputs, {reason}"))
                    }
                    Err(reason) => Err(reason),
                };
                match sample {
                    Ok(sample) => {
                        samples.push(sample);
                        break;
                    }
                    Err(reason) => obstacle = obstacle.or(Some(reason)),
                }
            }
        }
        let remedy = |reason| format!("{reason}; give inputs of your own (--inputs)");
        obstacle.filter(|_| samples.is_empty()).map_or(Ok(samples), |reason| Err(remedy(reason)))
    }
}

/// An error unless whoever ran `before` can run `after` in the same way.
fn same_interface(before: &Module, after: &Module) -> Result<(), String> {
    let names = |module: &Module, values: &[ValueId]| Vec::from_iter(values.iter().map(|&it| module[it].name.clone()));
    let (old, new) = (&before[Module::MAIN], &after[Module::MAIN]);
    let mut unmet: foldhash::HashMap<_, _> = old.inputs.iter().map(|&it| (&before[it].name, &before[it])).collect();
    for input in new.inputs.iter().map(|&input| &after[input]) {
        match unmet.remove(&input.name) {
            None if input.weight.is_none() => return Err(format!("it needs the new input {:?}", input.name)),
            Some(old) if old.declared != input.declared => {
                return Err(format!("input {:?} has another type", input.name));
            }
            _ => {}
        }
    }
    if let Some(name) = unmet.into_keys().min() {
        return Err(format!("input {name:?} is gone"));
    }
    if names(before, &old.outputs) == names(after, &new.outputs) { Ok(()) } else { Err("it has other outputs".into()) }
}

#[cfg(test)]
mod tests;
