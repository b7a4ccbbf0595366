//! The table of operators.

pub(crate) mod ambiguity;
pub mod cost;
mod deferred_errors;
mod onnx_checker;
mod operator;
#[cfg(test)]
mod tests;
mod traits;

use std::convert::Infallible;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use tensorcell_ir::{Argument, EditRules, Fact, Facts, Module, NodeId, Op, Site, Type, TypeRules};

use self::ambiguity::is_portable;
use self::cost::Cost;
pub(crate) use self::operator::AttributeEdits;
pub use self::operator::Operator;
use self::operator::{Interface, Vet};
pub use self::traits::{InputRole, Traits};
use crate::framework::dispatch::{Dispatcher, Kind};
use crate::framework::error::invalid;
use crate::framework::schema::{check_counts, is_known_version, newest_version, unknown_operator, without_kernel};
use crate::{Call, Error, Result, Schema, Slab};

/// The newest version of ONNX's default domain whose definitions we follow.
pub const NEWEST_OPSET: i64 = 29;
/// The domain of the fused operators that the `cpu` pipeline writes.
pub const DOMAIN: &str = "ai.tensorcell";
/// The newest version of [`DOMAIN`].
pub const DOMAIN_VERSION: i64 = 1;

/// An operator that is equal only to itself.
#[derive(Clone)]
struct Target(Arc<Operator>);

impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// Operators by domain and name. Clone the standard one to extend it.
#[derive(Clone, Default)]
pub struct Registry {
    defaults: HashMap<Op, Arc<Operator>>,
    targets: HashMap<Op, Dispatcher<Kind, Infallible, Target>>,
}

impl Registry {
    /// The operators that we ship.
    pub fn standard() -> &'static Self {
        static STANDARD: LazyLock<Registry> = LazyLock::new(|| {
            let mut registry = Registry::default();
            crate::operators::standard_operators().into_iter().for_each(|operator| registry.register(operator));
            registry
        });
        &STANDARD
    }

    /// Adds an operator, in place of any of the same name, or a [target](Operator::when) of one.
    pub fn register(&mut self, operator: Operator) {
        let operator = Arc::new(operator);
        for signature in &operator.signatures {
            self.targets.entry(operator.op.clone()).or_default().register(signature.clone(), Target(operator.clone()));
        }
        if operator.signatures.is_empty() {
            self.defaults.insert(operator.op.clone(), operator);
        }
    }

    /// The same operators, with rules that let `vet` refuse what they have found. A rule sees the exact shapes before its
    /// kernel runs, so this can bound a run. [Targets](Operator::when) stay as they are.
    pub fn vetted(mut self, vet: Arc<Vet>) -> Self {
        for operator in self.defaults.values_mut() {
            *operator = Arc::new(operator.vetted(vet.clone()));
        }
        self
    }

    /// Like [`get`](Self::get), but gives the target whose signature the site's inputs match, if there is one.
    /// It refuses a site that breaks its operator's schema.
    pub fn resolve(&self, site: &Site<'_>) -> Result<Option<&Arc<Operator>>> {
        let default = self.checked(site)?;
        let Some(targets) = self.targets.get(site.op).filter(|_| default.is_some()) else { return Ok(default) };
        let input = |at: usize| site.inputs.get(at).copied().flatten().map_or(&Type::Unknown, |fact| &fact.ty);
        let Ok(mut found) = targets.find(0, input);
        found.retain(|target| target.0.versions.contains(&site.version));
        if found.len() > 1 {
            let rivals = targets.describe(|at| at.to_string()).into_iter().filter(|(_, target)| found.contains(target));
            let rivals = Vec::from_iter(rivals.map(|(signature, _)| signature));
            return Err(invalid!("its inputs match several kernels: {}", rivals.join(" and ")));
        }
        Ok(found.pop().map(|target| &target.0).or(default))
    }

    /// Like [`get`](Self::get), but first checks the site against what we know of its operator.
    fn checked(&self, site: &Site<'_>) -> Result<Option<&Arc<Operator>>> {
        if !is_known_version(&site.op.domain, site.version) {
            return Ok(None);
        }
        let Some(operator) = self.defaults.get(site.op) else {
            return without_kernel::schemas().get(site.op).map_or(Ok(()), |schema| schema.check(site)).map(|()| None);
        };
        let has_kernel = operator.versions.contains(&site.version);
        match &operator.interface {
            Interface::Schema(schema) => schema.check(site)?,
            Interface::Counts { inputs, outputs } if has_kernel => check_counts(site, inputs.clone(), 1..=*outputs)?,
            Interface::Counts { .. } => {}
        }
        Ok(has_kernel.then_some(operator))
    }

    /// Whether the site names an operator that its domain does not have, and that its model does not define.
    fn is_undefined(&self, Site { op, version, module, .. }: &Site<'_>) -> bool {
        newest_version(&op.domain).is_some_and(|newest| (1..=newest).contains(version))
            && !self.defaults.contains_key(op)
            && !without_kernel::schemas().contains_key(op)
            && !module.is_some_and(|module| module.header.functions.iter().any(|function| function.op == **op))
    }

    /// The operator's schema, whether or not we can run it.
    pub fn schema(&self, op: &Op) -> Option<&Schema> {
        self.defaults.get(op).map_or_else(|| without_kernel::schemas().get(op), |operator| operator.schema())
    }

    /// How many outputs a kernel computes for a node. Optional ones that the node omits at the end do not count, since
    /// an operator such as `BatchNormalization` means something else with them.
    pub fn output_count(&self, node: &tensorcell_ir::Node, version: i64) -> usize {
        let listed = node.outputs.len();
        let given = node.outputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        let revision = (given < listed).then(|| self.schema(&node.op)?.at(version)).flatten();
        match revision.map(|revision| revision.output_count().into_inner()) {
            Some((least, most)) if most != usize::MAX && listed <= most => given.max(least).min(listed),
            _ => listed,
        }
    }

    /// Every schema, in no particular order.
    pub fn schemas(&self) -> impl Iterator<Item = &Schema> {
        self.operators().filter_map(Operator::schema).chain(without_kernel::schemas().values())
    }

    /// The operator, if we can run it at this version of its domain.
    pub fn get(&self, op: &Op, version: i64) -> Option<&Arc<Operator>> {
        self.defaults.get(op).filter(|operator| operator.versions.contains(&version))
    }

    /// The operator of a node, if we can run it at the version that the module imports.
    pub fn operator_of(&self, module: &Module, node: NodeId) -> Option<&Arc<Operator>> {
        let op = &module[node].op;
        self.get(op, module.header.opsets.version(&op.domain)?)
    }

    /// The traits that every node of the operator has. At a version older than those we can run it means something
    /// else, and has none. At a newer one it keeps the traits that describe it, but is not known to be pure.
    pub fn traits(&self, op: &Op, version: i64) -> Traits {
        match self.defaults.get(op) {
            Some(operator) if operator.versions.contains(&version) => operator.traits,
            Some(operator) if version > *operator.versions.end() => operator.traits.without(Traits::PURE),
            _ => Traits::NONE,
        }
    }

    /// The traits of a node that we can run: its operator's, and those that follow from its attributes and inputs.
    pub fn node_traits(&self, module: &Module, node: NodeId) -> Traits {
        self.operator_of(module, node).map_or(Traits::NONE, |operator| operator.traits_of(&module[node]))
    }

    /// Whether the operator is known and pure.
    pub fn is_pure(&self, op: &Op, version: i64) -> bool {
        self.traits(op, version).contains(Traits::PURE)
    }

    /// Whether the operator is [commutative](Traits::COMMUTATIVE). It takes no version, because patterns also match
    /// nodes of opsets that we cannot run.
    pub fn is_commutative(&self, op: &Op) -> bool {
        self.defaults.get(op).is_some_and(|operator| operator.traits.contains(Traits::COMMUTATIVE))
    }

    /// The [cost](Operator::cost) of a site with these results, if its operator is known.
    pub fn cost<'a>(&self, site: &Site<'_>, outputs: impl IntoIterator<Item = &'a Fact>) -> Option<Cost> {
        self.get(site.op, site.version)?.cost(site, outputs)
    }

    /// The [cost](Self::cost) of a node in a module whose types are inferred.
    pub fn node_cost(&self, module: &Module, node: NodeId) -> Option<Cost> {
        let node = &module[node];
        let site = Site {
            op: &node.op,
            version: module.header.opsets.version(&node.op.domain)?,
            attributes: &node.attributes,
            inputs: &Vec::from_iter(node.inputs.iter().map(|&input| Some(&*module[input?].fact))),
            outputs: node.outputs.len(),
            module: Some(module),
        };
        self.cost(&site, node.outputs.iter().flatten().map(|&output| &*module[output].fact))
    }

    /// What the operator's rule says of a site; nothing if we do not know the operator, or this form of it.
    pub fn facts(&self, site: &Site<'_>) -> Result<Facts> {
        match self.resolve(site).transpose().map(|operator| operator?.infer(site)) {
            None | Some(Err(Error::Unsupported(_))) => Ok(Facts::new()),
            Some(result) => result,
        }
    }

    /// Whether a node, or one in its subgraphs, [has effects](Traits::HAS_EFFECTS).
    pub fn has_effects(&self, module: &Module, node: NodeId) -> bool {
        let mut inner = module[node].attributes.graphs().flat_map(|graph| module.nodes(graph));
        // None of ONNX's own operators has effects, which saves most nodes the lookup.
        !module[node].op.domain.is_empty() && self.node_traits(module, node).contains(Traits::HAS_EFFECTS)
            || inner.any(|inner| self.has_effects(module, inner))
    }

    /// Every operator, in no particular order.
    pub fn operators(&self) -> impl Iterator<Item = &Operator> {
        self.defaults.values().map(Arc::as_ref)
    }
}

impl EditRules for Registry {
    fn check_schema(&self, site: &Site<'_>) -> Result<(), String> {
        if self.is_undefined(site) {
            return Err(unknown_operator(site.op, self.schemas().map(Schema::op)).to_string());
        }
        self.checked(site).map(drop).map_err(|error| error.to_string())
    }

    fn check_portable(&self, site: &Site<'_>, results: &[Option<&Fact>]) -> Result<(), String> {
        let schema = self.schema(site.op).filter(|_| is_known_version(&site.op.domain, site.version));
        schema.map_or(Ok(()), |schema| schema.check_portable(site, results)).map_err(|error| error.to_string())
    }
}

impl TypeRules for Registry {
    fn infer(&self, site: &Site<'_>) -> Result<Facts, String> {
        let mut facts = self.facts(site).map_err(|error| error.to_string())?;
        if let Some(operator) = is_portable(site).then(|| self.get(site.op, site.version)).flatten() {
            operator.forget_ambiguous(site, &mut facts);
        }
        Ok(facts)
    }

    fn arguments(&self, site: &Site<'_>) -> Vec<Argument> {
        let arguments = self.checked(site).ok().flatten().and_then(|operator| operator.arguments);
        arguments
            .and_then(|arguments| arguments(&Call { site: *site, slab: &Slab::default() }).ok())
            .unwrap_or_default()
    }
}
