//! The numeric check: the sandbox protects the machine, and this protects what the model means.

mod compare;
mod samples;

use std::time::{Duration, Instant};

use tensorcell_ir::{Module, Tensor};
use tensorcell_ops::{self as ops, Registry};
use tensorcell_runtime::{Error, Options, Session, StepTime};
use tensorcell_sandbox::{Cancel, escape};

use self::samples::{Inputs, RECIPES};
use crate::Check;
use crate::editor::version;

const MAX_BYTES: usize = 2 << 30;
/// For all runs of one model. The clock is read between nodes.
const MAX_TIME: Duration = Duration::from_secs(10);
/// Two sizes catch a pass that takes a free dimension for a fixed one.
const WANTED_SAMPLES: usize = 2;

/// Runs both modules on sample inputs. The error says how they differ.
pub(crate) fn check(before: &Module, after: &Module, cancel: &Cancel) -> Result<Check, String> {
    let impossible = |reason: String| Ok(Check::Impossible(escape(&reason)));
    let new_inputs = &after[Module::MAIN].inputs[before[Module::MAIN].inputs.len()..];
    if let Some(&input) = new_inputs.iter().find(|&&input| after[input].weight.is_none()) {
        return Err(format!("it needs the new input {:?}", after[input].name));
    }
    let samples = match expected_results(before, cancel) {
        Ok(samples) => samples,
        Err(reason) => return impossible(reason),
    };
    let results = Runner::new(after, cancel)
        .and_then(|runner| samples.iter().map(|(inputs, _)| runner.run(inputs)).collect::<Result<Vec<_>, _>>());
    let results = match results {
        Ok(results) => results,
        Err(error) if is_our_limit(&error) => return impossible(format!("after the pass, {}", explain(&error))),
        Err(error) => return Err(format!("the model no longer runs: {error}")),
    };
    for ((_, expected), found) in samples.iter().zip(results) {
        for ((&output, expected), found) in before[Module::MAIN].outputs.iter().zip(expected).zip(found) {
            if let Some(difference) = compare::difference(expected, &found) {
                return Err(format!("output {:?} {difference}", before[output].name));
            }
        }
    }
    Ok(Check::Passed)
}

/// Inputs on which the module runs, with its outputs, or why there are none.
fn expected_results(module: &Module, cancel: &Cancel) -> Result<Vec<(Inputs, Vec<Tensor>)>, String> {
    let is_random = |op| Registry::standard().get(op, version(module, op)).is_some_and(|operator| !operator.pure);
    if let Some((op, _)) = module.census().into_iter().find(|(op, _)| is_random(op)) {
        return Err(format!("{op} gives other results on each run"));
    }
    let runner = Runner::new(module, cancel).map_err(|error| explain(&error))?;
    let (mut samples, mut obstacle) = (Vec::new(), None);
    for recipe in RECIPES {
        let sample = recipe.inputs(module).and_then(|inputs| match runner.run(&inputs) {
            Ok(outputs) if outputs.iter().any(compare::is_telling) => Ok((inputs, outputs)),
            Ok(_) => Err("the outputs are empty or not finite on sample inputs".into()),
            Err(error) => Err(format!("on sample inputs, {}", explain(&error))),
        });
        match sample {
            Ok(sample) => samples.push(sample),
            Err(reason) => obstacle = obstacle.or(Some(reason)),
        }
        if samples.len() == WANTED_SAMPLES || !runner.may_go_on() {
            break;
        }
    }
    obstacle.filter(|_| samples.is_empty()).map_or(Ok(samples), Err)
}

struct Runner<'a> {
    session: Session,
    deadline: Instant,
    cancel: &'a Cancel,
}

impl<'a> Runner<'a> {
    fn new(module: &Module, cancel: &'a Cancel) -> Result<Self, Error> {
        let options = Options { max_bytes: Some(MAX_BYTES), ..Options::default() };
        let session = Session::new(module, Registry::standard(), options)?;
        Ok(Self { session, deadline: Instant::now() + MAX_TIME, cancel })
    }

    fn may_go_on(&self) -> bool {
        Instant::now() < self.deadline && !self.cancel.is_cancelled()
    }

    fn run(&self, inputs: &Inputs) -> Result<Vec<Tensor>, Error> {
        let (deadline, cancel) = (self.deadline, self.cancel.clone());
        let mut observer = move |_: StepTime<'_>| Instant::now() < deadline && !cancel.is_cancelled();
        let inputs = inputs.iter().map(|(name, tensor)| (name.as_str(), tensor.clone()));
        self.session.run_observed(inputs, Some(&mut observer))
    }
}

/// Whether the failure tells of this runtime and its budget, and so nothing about the model.
fn is_our_limit(error: &Error) -> bool {
    match error {
        Error::Node { source, .. } | Error::Data(source) => {
            matches!(source, ops::Error::Unsupported(_) | ops::Error::TooLarge(_))
        }
        _ => matches!(error, Error::Unsupported(_) | Error::MemoryLimit { .. } | Error::Stopped),
    }
}

fn explain(error: &Error) -> String {
    match error {
        Error::Stopped => format!("the model runs for more than {MAX_TIME:?}"),
        _ => error.to_string(),
    }
}
