//! One of the two models, run within the check's budget.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tensorcell_ir::{Module, Tensor, ValueId, Weight};
use tensorcell_ops::{self as ops, Registry};
use tensorcell_runtime::{Error, Options, Session, StepTime};

use super::allowance::Gauge;
use super::samples::Inputs;
use super::seeds::random_nodes;
use super::steps::{Deck, Tape};
use super::values::Samples;
use crate::Operators;

/// For the weights, which a session copies, and again for what a run computes.
const MAX_BYTES: usize = 2 << 30;
/// For all runs of one model. The clock is read between nodes.
const MAX_TIME: Duration = Duration::from_secs(20);

pub(super) struct Runner {
    module: Module,
    registry: Registry,
    /// A seeded node gives other numbers in each run of a session, so a random model's session serves one run.
    session: Option<Session>,
    deck: Deck,
    deadline: Instant,
    gauge: Arc<Gauge>,
}

impl Runner {
    pub fn new(mut module: Module, operators: &Operators, share: f64, gauge: &Arc<Gauge>) -> Result<Self, Error> {
        let constants = (0..module.value_bound() as u32).map(ValueId).filter_map(|id| module.value(id).ok());
        let weights = constants.filter_map(|value| match &value.weight {
            Some(Weight::Dense(tensor)) => Some(tensor),
            _ => value.fact.constant(),
        });
        let needed = weights.map(Tensor::byte_size).sum();
        if needed > MAX_BYTES {
            return Err(Error::MemoryLimit { needed, limit: MAX_BYTES });
        }
        let deck = Deck::default();
        let registry = operators.registry(&module).into_owned();
        let registry = deck.connect(&mut module, registry, share).map_err(ops::Error::from)?;
        let (registry, gauge) = (gauge.watch(registry), gauge.clone());
        let mut runner = Self { module, registry, session: None, deck, deadline: Instant::now() + MAX_TIME, gauge };
        runner.session = Some(runner.new_session()?);
        Ok(runner)
    }

    fn new_session(&self) -> Result<Session, Error> {
        Session::new(&self.module, &self.registry, Options { max_bytes: Some(MAX_BYTES), ..Options::default() })
    }

    /// Whether to start on another sample. The second model must have time to spare for all that the first one ran.
    pub fn may_go_on(&self) -> bool {
        Instant::now() + MAX_TIME * 3 / 4 < self.deadline && self.gauge.may_go_on()
    }

    /// Records on the tape or plays it, and gives it back with the outputs.
    pub fn run(&mut self, inputs: &Inputs, tape: Tape) -> Result<(Vec<(String, Tensor)>, Tape), Error> {
        let session = self.session.take().map_or_else(|| self.new_session(), Ok)?;
        *self.deck.tape() = tape;
        let (deadline, gauge) = (self.deadline, self.gauge.clone());
        let ((samples, inputs), mut is_stuck) = (Samples::around(&self.module, inputs)?, false);
        let mut observer = |step: StepTime<'_>| {
            // No other thread will come to the aid of a node that waits.
            let waits = step.time.is_zero() && step.op.domain == ops::DOMAIN && step.op.name.starts_with("Channel");
            is_stuck = waits && !samples.end_channels();
            !is_stuck && Instant::now() < deadline && gauge.may_go_on()
        };
        let outputs =
            session.run_values(inputs.iter().map(|(name, it)| (name.as_str(), it.clone())), Some(&mut observer));
        let outputs = match outputs {
            Ok(outputs) => Ok(samples.results(session.outputs().iter().map(|port| &port.name).zip(outputs))?),
            Err(_) if is_stuck => Err(ops::Error::Unsupported("waiting for another thread".into()).into()),
            Err(error) => Err(error),
        };
        self.session = random_nodes(&self.module).is_empty().then_some(session);
        Ok((outputs?, std::mem::take(&mut self.deck.tape())))
    }
}

/// Whether the failure tells of this runtime and its budget, and so nothing about the model.
pub(super) fn is_our_limit(error: &Error) -> bool {
    match error {
        Error::Node { source, .. } | Error::Data(source) => {
            matches!(source, ops::Error::Unsupported(_) | ops::Error::TooLarge(_))
        }
        _ => matches!(error, Error::Unsupported(_) | Error::MemoryLimit { .. } | Error::Stopped),
    }
}

pub(super) fn explain(error: &Error) -> String {
    match error {
        Error::Stopped => format!("the model runs for more than {MAX_TIME:?}"),
        Error::MemoryLimit { .. } => format!("the model needs more than {} GiB", MAX_BYTES >> 30),
        _ => error.to_string(),
    }
}
