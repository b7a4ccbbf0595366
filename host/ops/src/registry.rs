//! The table of operators.

pub(crate) mod ambiguity;
mod untaken;

use std::convert::Infallible;
use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use tensorcell_ir::{Argument, Fact, Facts, MAX_DEPTH, Op, Site, TensorType, Type, TypeRules};

use crate::dispatch::{Checker, Dispatcher, Kind, Signature};
use crate::error::{ensure, invalid};
use crate::registry::ambiguity::{Ambiguity, AxesTest, ValuesTest, is_portable};
use crate::{Call, Error, Kernel, Result, Slab};

/// The newest version of ONNX's default domain whose definitions we follow.
pub const NEWEST_OPSET: i64 = 29;
/// The domain of the fused operators that the `cpu` pipeline writes.
pub const DOMAIN: &str = "ai.tensorcell";
/// The newest version of [`DOMAIN`].
pub const DOMAIN_VERSION: i64 = 1;
/// A `Gather` can double the rank, so a few dozen could fill any memory with axes.
const MAX_RANK: usize = 256;

type Rule = dyn Fn(&Call<'_>) -> Result<Facts> + Send + Sync;
type Run = fn(&[Option<crate::Value>], &dyn crate::Threads) -> Result<Vec<crate::Value>>;
type Arguments = fn(&Call<'_>) -> Result<Vec<Argument>>;
type Vet = dyn Fn(&Site<'_>, &[Fact]) -> Result<()> + Send + Sync;
type Constructor = dyn Fn(&Call<'_>) -> Result<Kernel> + Send + Sync;

/// An operator's signature, type rule and kernel.
pub struct Operator {
    /// Domain and name.
    pub op: Op,
    /// The versions of the domain under which this definition holds.
    pub versions: RangeInclusive<i64>,
    /// How many inputs are required, and how many there may be.
    pub inputs: RangeInclusive<usize>,
    /// How many outputs there may be.
    pub outputs: usize,
    /// Whether equal inputs give equal results, with no other effect. Only then may it be folded or merged.
    pub pure: bool,
    /// Whether it acts on the world outside the graph. Such nodes run even if nothing reads their results, and in order.
    pub has_effects: bool,
    /// Whether its rule judges inputs of the kinds that ONNX lacks. Otherwise they are refused.
    takes_any_kinds: bool,
    /// Whether each element of the result depends only on the elements at its place, once the inputs are broadcast to
    /// the result's shape. The kernel may then be given any stretch of them, with a single element left single.
    pub pointwise: bool,
    /// Whether it runs as a [`Formula`](crate::Formula) over other operators.
    pub is_formula: bool,
    /// The types of inputs for which it stands in for the operator of its name. None, if it is that operator.
    signatures: Vec<Signature<Kind>>,
    /// What it passes to the inputs of its subgraph.
    arguments: Option<Arguments>,
    pub(crate) ambiguity: Ambiguity,
    rule: Box<Rule>,
    kernel: Box<Constructor>,
}

impl Operator {
    /// A pure operator with one output. `op` is written like `Relu` or `com.example.Gelu`.
    ///
    /// The rule must give exact shapes whenever it is shown exact shapes and, for inputs that shapes depend
    /// on, their contents. Kernels rely on its checks. The constructor runs once per session, when sizes
    /// may still be symbolic, and is the place to parse attributes and pack weights.
    pub fn new(
        op: &str,
        inputs: RangeInclusive<usize>,
        rule: impl Fn(&Call<'_>) -> Result<Facts> + Send + Sync + 'static,
        kernel: impl Fn(&Call<'_>) -> Result<Kernel> + Send + Sync + 'static,
    ) -> Self {
        let op = Op::from(op);
        let newest = match op.domain.as_str() {
            "" => NEWEST_OPSET,
            DOMAIN => DOMAIN_VERSION,
            _ => i64::MAX,
        };
        Self {
            op,
            versions: 1..=newest,
            inputs,
            outputs: 1,
            pure: true,
            has_effects: false,
            takes_any_kinds: false,
            pointwise: false,
            is_formula: false,
            signatures: Vec::new(),
            arguments: None,
            ambiguity: Ambiguity::default(),
            rule: Box::new(rule),
            kernel: Box::new(kernel),
        }
    }

    /// An operator without attributes, whose kernel makes its own outputs.
    pub(crate) fn general(
        op: &str,
        inputs: RangeInclusive<usize>,
        rule: fn(&Call<'_>) -> Result<Facts>,
        run: Run,
    ) -> Self {
        Self::new(op, inputs, rule, move |_| Kernel::general(run))
    }

    /// Leaves out older versions of the domain, under which the operator means something else.
    pub fn since(self, version: i64) -> Self {
        Self { versions: version..=*self.versions.end(), ..self }
    }

    /// Allows up to this many outputs.
    pub fn outputs(self, outputs: usize) -> Self {
        Self { outputs, ..self }
    }

    /// Marks the operator as random or as having effects.
    pub fn impure(self) -> Self {
        Self { pure: false, ..self }
    }

    /// Marks the operator as impure, and as one that [has effects](Self::has_effects).
    pub fn with_effects(self) -> Self {
        Self { has_effects: true, ..self.impure() }
    }

    /// Lets ragged tensors, selected rows, tuples, readers and channels through to its rule.
    pub fn any_kinds(self) -> Self {
        Self { takes_any_kinds: true, ..self }
    }

    /// Says what it passes to the inputs of its subgraph. Otherwise their ranks count as unknown.
    pub(crate) fn passing(self, arguments: Arguments) -> Self {
        Self { arguments: Some(arguments), ..self }
    }

    /// Says which axes of its results may have other sizes in other runtimes. Portable passes take them as unknown.
    pub(crate) fn ambiguous_axes(self, test: AxesTest) -> Self {
        Self { ambiguity: Ambiguity { axes: Some(test), ..self.ambiguity }, ..self }
    }

    /// Says for which inputs other runtimes may give other elements. Portable passes do not fold such a node.
    pub(crate) fn ambiguous_values(self, test: ValuesTest) -> Self {
        Self { ambiguity: Ambiguity { values: Some(test), ..self.ambiguity }, ..self }
    }

    /// Marks the operator as [`pointwise`](Self::pointwise).
    pub fn pointwise(self) -> Self {
        Self { pointwise: true, ..self }
    }

    /// Makes this a target of the operator of its name, for inputs that pass these checkers, each given with its
    /// input's position. It may be called again for more signatures.
    pub fn when(mut self, signature: impl IntoIterator<Item = (usize, Checker<Kind>)>) -> Self {
        self.signatures.push(signature.into_iter().collect());
        self
    }

    fn check_signature(&self, site: &Site<'_>) -> Result<()> {
        let (required, most) = (*self.inputs.start(), *self.inputs.end());
        let given = site.inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        ensure!(given <= most, "it has {given} inputs, but takes at most {most}");
        let missing = (0..required).find(|&index| site.inputs.get(index).is_none_or(Option::is_none));
        ensure!(missing.is_none(), "its input {} is missing", missing.unwrap_or(0));
        let (outputs, most) = (site.outputs, self.outputs);
        ensure!((1..=most).contains(&outputs), "it has {outputs} outputs, but gives from 1 to {most}");
        Ok(())
    }

    /// Applies the type rule.
    pub fn infer(&self, site: &Site<'_>) -> Result<Facts> {
        self.check_signature(site)?;
        let call = Call { site: *site, slab: &Slab::default() };
        let is_foreign =
            |input: &Option<&Fact>| !self.takes_any_kinds && input.is_some_and(|it| it.ty.is_beyond_onnx());
        if let Some(index) = site.inputs.iter().position(is_foreign) {
            return Err(call.mismatch(
                index,
                if self.op.name.contains("Sequence") { "a tensor or a sequence" } else { "a dense tensor" },
            ));
        }
        match (self.rule)(&call) {
            Err(Error::Unranked) => {
                Ok(std::iter::repeat_n(Fact::from(TensorType::unranked(call.dtype(0))), site.outputs).collect())
            }
            Ok(facts) => facts.iter().try_for_each(|fact| check_bounds(&fact.ty, MAX_DEPTH)).map(|()| facts),
            refusal => refusal,
        }
    }

    /// Builds the kernel, with packed weights in `slab`.
    pub(crate) fn kernel(&self, site: &Site<'_>, slab: &Slab) -> Result<Kernel> {
        self.check_signature(site)?;
        (self.kernel)(&Call { site: *site, slab })
    }
}

/// Without bounds, a chain of nodes could double a rank at each step, or nest a type until the stack overflows.
fn check_bounds(ty: &Type, depth_left: usize) -> Result<()> {
    let rank = ty.elements().and_then(|ty| ty.dims.as_ref()).map_or(0, |dims| dims.len());
    ensure!(rank <= MAX_RANK, "its result would have more than the limit of {MAX_RANK} axes");
    ensure!(depth_left > 0 || ty.parts().is_empty(), "the type of its result would nest more than {MAX_DEPTH} deep");
    ty.parts().iter().try_for_each(|part| check_bounds(part, depth_left - 1))
}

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
            crate::standard_operators().into_iter().for_each(|operator| registry.register(operator));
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
            let (for_rule, for_kernel, vet) = (operator.clone(), operator.clone(), vet.clone());
            *operator = Arc::new(Operator {
                op: operator.op.clone(),
                versions: operator.versions.clone(),
                inputs: operator.inputs.clone(),
                signatures: Vec::new(),
                rule: Box::new(move |call| (for_rule.rule)(call).and_then(|facts| vet(call, &facts).map(|()| facts))),
                kernel: Box::new(move |call| (for_kernel.kernel)(call)),
                ..**operator
            });
        }
        self
    }

    /// Like [`get`](Self::get), but gives the target whose signature the site's inputs match, if there is one.
    pub fn resolve(&self, site: &Site<'_>) -> Result<Option<&Arc<Operator>>> {
        let default = self.get(site.op, site.version);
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

    /// The operator, if we know it at this version of its domain.
    pub fn get(&self, op: &Op, version: i64) -> Option<&Arc<Operator>> {
        self.defaults.get(op).filter(|operator| operator.versions.contains(&version))
    }

    /// Whether the operator is known and pure.
    pub fn is_pure(&self, op: &Op, version: i64) -> bool {
        self.get(op, version).is_some_and(|operator| operator.pure)
    }

    /// What the operator's rule says of a site; nothing if we do not know the operator, or this form of it.
    pub fn facts(&self, site: &Site<'_>) -> Result<Facts> {
        match self.resolve(site).transpose().map(|operator| operator?.infer(site)) {
            None | Some(Err(Error::Unsupported(_))) => Ok(Facts::new()),
            Some(result) => result,
        }
    }

    /// Whether a node, or one in its subgraphs, [has effects](Operator::has_effects).
    pub fn has_effects(&self, module: &tensorcell_ir::Module, node: tensorcell_ir::NodeId) -> bool {
        let (op, graphs) = (&module[node].op, module[node].attributes.graphs());
        let version = || module.header.opsets.version(&op.domain).unwrap_or(0);
        !op.domain.is_empty() && self.get(op, version()).is_some_and(|operator| operator.has_effects)
            || graphs.flat_map(|graph| module.nodes(graph)).any(|inner| self.has_effects(module, inner))
    }

    /// Every operator, in no particular order.
    pub fn operators(&self) -> impl Iterator<Item = &Operator> {
        self.defaults.values().map(Arc::as_ref)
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
        let arguments = self.get(site.op, site.version).and_then(|operator| operator.arguments);
        arguments
            .and_then(|arguments| arguments(&Call { site: *site, slab: &Slab::default() }).ok())
            .unwrap_or_default()
    }
}
