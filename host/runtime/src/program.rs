//! A graph made ready to run: the nodes that its outputs need or that have effects, in order, each with its kernel.

use smallvec::SmallVec;
use tensorcell_ir::{Fact, Facts, Name, Tensor, Type};
use tensorcell_ops::{self as ops, Instance, Threads, Value};

use crate::Error;
use crate::control::Control;

/// A value's number within a program.
pub(crate) type Slot = usize;

/// An input or output of a model.
#[derive(Debug, Clone, PartialEq)]
pub struct Port {
    /// The name.
    pub name: Name,
    /// The declared type.
    pub ty: Type,
    /// The value of an input that the caller omits.
    pub default: Option<Tensor>,
}

/// An index for finding ports by name: their positions, sorted by name.
pub(crate) struct PortNames(Vec<usize>);

impl PortNames {
    /// Up to this many, comparing for equality with each is faster than a binary search.
    const MAX_LINEAR_SEARCH: usize = 16;

    pub fn of(ports: &[Port]) -> Self {
        let mut positions = Vec::from_iter(0..ports.len());
        positions.sort_by_key(|&position| ports[position].name.as_str());
        Self(positions)
    }

    /// The position of the first port with this name.
    pub fn find(&self, ports: &[Port], name: &str) -> Option<usize> {
        if ports.len() <= Self::MAX_LINEAR_SEARCH {
            return ports.iter().position(|port| port.name == name);
        }
        let first = self.0.partition_point(|&position| ports[position].name.as_str() < name);
        self.0.get(first).copied().filter(|&position| ports[position].name == name)
    }
}

pub(crate) struct Step {
    pub instance: Instance,
    /// `None` where an input is omitted or packed.
    pub inputs: SmallVec<[Option<Slot>; 4]>,
    /// Omitted outputs have a slot too.
    pub outputs: SmallVec<[Slot; 1]>,
    /// The node, as messages name it.
    pub label: String,
    /// The subgraphs, if it has any. What they capture follows the node's inputs.
    pub control: Option<Box<Control>>,
}

impl Step {
    pub fn attach_node(&self, source: ops::Error) -> Error {
        Error::Node { node: self.label.clone(), source }
    }
}

/// Input `i` has slot `i`.
#[derive(Default)]
pub(crate) struct Program {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub results: Vec<Slot>,
    /// Owned copies, so that changes to the model's file cannot affect a run.
    pub constants: Vec<(Slot, Tensor)>,
    pub steps: Vec<Step>,
    pub slots: usize,
    /// Whether its inputs come from another program, and not from the session's caller.
    pub is_subgraph: bool,
    pub loops: crate::Loops,
}

/// Constant-folds a pure node, if its type rule already determined the results, or if its inputs are constant and the
/// results fit in `max_bytes`. A node that fails here is left to the run, which reports the error.
pub(crate) fn precompute(
    instance: &Instance,
    inputs: &[Option<&Fact>],
    inferred: &Facts,
    threads: &dyn Threads,
    max_bytes: usize,
) -> Option<Facts> {
    if !instance.operator.is_pure() {
        return None;
    }
    if let Some(known) = inferred.iter().map(|fact| fact.to_tensor().map(Fact::from)).collect() {
        return Some(known);
    }
    let constant = |input: &Option<&Fact>| input.map_or(Some(None), |fact| Some(Some(fact.constant()?.clone().into())));
    let inputs: SmallVec<[Option<Value>; 4]> = inputs.iter().map(constant).collect::<Option<_>>()?;
    let results = instance.apply(&inputs, threads, max_bytes).ok()?;
    results.iter().map(|result| ops::aligned(result.tensor().ok()?).ok().map(Fact::from)).collect()
}
