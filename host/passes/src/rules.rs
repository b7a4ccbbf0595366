//! The operators that one run of a schedule knows: ours, and those of its plugins.

use std::borrow::Cow;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tensorcell_ir::{Assumptions, Module, NodeId, Op};
use tensorcell_ops::Registry;
use tensorcell_sandbox::{HostResult, Meter, escape};

use crate::operators::OperatorCalls;
use crate::{Error, Operators};

/// A registry, with a record of the calls that it makes into plugins. Clones share both.
#[derive(Clone)]
pub(crate) struct Rules {
    registry: Rc<Cow<'static, Registry>>,
    calls: Arc<OperatorCalls>,
}

impl Deref for Rules {
    type Target = Registry;
    fn deref(&self) -> &Registry {
        &self.registry
    }
}

/// The version at which the module imports the operator's domain.
pub(crate) fn version(module: &Module, op: &Op) -> i64 {
    module.header.opsets.version(&op.domain).unwrap_or(0)
}

impl Rules {
    pub fn new(operators: &Operators, module: &Module) -> Self {
        let calls = Arc::default();
        Self { registry: Rc::new(operators.recording_calls(module, &Arc::downgrade(&calls))), calls }
    }

    /// Whether the node's results depend on its inputs alone, as far as we know.
    pub fn is_pure(&self, module: &Module, node: NodeId) -> bool {
        let node = &module[node];
        node.attributes.graphs().next().is_none() && self.registry.is_pure(&node.op, version(module, &node.op))
    }

    /// Whether the node does nothing but compute its results, as all of ONNX's own operators do.
    pub fn is_removable(&self, module: &Module, node: NodeId) -> bool {
        let mut inner = module[node].attributes.graphs().flat_map(|graph| module.nodes(graph));
        (module[node].op.domain.is_empty() || self.is_pure(module, node))
            && inner.all(|node| self.is_removable(module, node))
    }

    /// Keeps a model that passes have prepared for saving valid for ONNX's checker, and leaves it with the types
    /// that callers expect: an input that is declared as a scalar is one.
    pub fn finish(&self, module: &mut Module) -> Result<(), Error> {
        if module.assumptions() != Assumptions::AnyRuntime {
            return Ok(());
        }
        module.repair_declarations(&**self);
        // No other runtime loads a model with our operators, and ours needs no such help.
        if module.header.opsets.version(tensorcell_ops::DOMAIN).is_none() {
            self.satisfy_onnx_checker(module).map_err(|error| Error::Malformed(escape(&error.to_string())))?;
        }
        if module[Module::MAIN].inputs.iter().any(|&input| module[input].fact.dims().is_none()) {
            module.infer_assuming(Assumptions::OwnRuntime, &**self);
        }
        self.check(module)
    }

    /// Charges a pass for the calls of plugins' operators that it has caused, and stops it if one has failed.
    pub fn charge(&self, meter: &mut Meter) -> HostResult<()> {
        match self.calls.failure.get() {
            Some((error, _)) => Err(error.kind.clone()),
            None => meter.charge(self.calls.fuel.swap(0, Relaxed)),
        }
    }

    /// Notes this node as the cause, if an operator has just failed.
    pub fn blame(&self, module: &Module, node: NodeId) {
        if self.calls.failure.get().is_some() {
            self.calls.failed_node.get_or_init(|| module.describe_node(node));
        }
    }

    /// Fails if a plugin's operator has failed. Fuel that no pass was charged for is dropped.
    pub fn check(&self, module: &Module) -> Result<(), Error> {
        self.calls.fuel.store(0, Relaxed);
        let Some((mut error, log)) = self.calls.failure.get().cloned() else { return Ok(()) };
        let message = error.to_string();
        let mut nodes = module.graphs_within(Module::MAIN).into_iter().flat_map(|graph| module.nodes(graph));
        if let Some(node) = nodes.find(|&node| module[node].type_error.as_deref() == Some(&message)) {
            self.blame(module, node);
        }
        error.task = self.calls.failed_node.get().map(|node| escape(node)).or(error.task);
        Err(Error::Plugin { error: Box::new(error), log })
    }
}
