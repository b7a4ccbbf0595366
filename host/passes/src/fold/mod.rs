//! Constant folding with the native kernels, within bounds on size and work.
//!
//! A node that does not enlarge the model is folded on its own. The others form [expressions](Expression), whose size
//! is judged as a whole: `Where(Less(Abs(w), t), 0, w)` replaces `w`, although `Abs(w)` alone would copy it. Large
//! results are deferred where possible, so folding them takes neither time nor memory until they are read.

mod evaluation;
mod expression;
mod shared;
mod unfolded;

use foldhash::{HashMap, HashSet};
use tensorcell_arrays::Store;
use tensorcell_ir::{Assumptions, Module, NodeId, Tensor, ValueId};
use tensorcell_ops::Traits;
use tensorcell_sandbox::{ErrorKind, HostResult, Meter};

use self::expression::{Expression, has_constant_inputs, outputs, result_size, size};
use self::shared::SharedInputs;
pub use self::unfolded::{Unfolded, UnfoldedReason};
use crate::editor::{Editor, FUEL_PER_VISIT};

/// Results may always take this much more than what they replace, so that shapes and small tables fold.
const SLACK_BYTES: usize = 1024;
/// A value inside an expression may be this many times as large as the constants that the expression reads, which is
/// enough to widen 2 bits to 32, and [`INTERMEDIATE_BYTES`] more.
const INTERMEDIATE_GROWTH: usize = 16;
const INTERMEDIATE_BYTES: usize = 1 << 20;
/// How often an expression that cannot be folded is tried again without its last nodes.
const MAX_ATTEMPTS: usize = 16;
/// How often expressions are formed anew, since folding some may reveal the sizes in others.
const MAX_ROUNDS: usize = 8;
/// Weights that are not in memory do not count against the memory limit until the model is this many times as large as
/// it was before the passes.
const UNCOUNTED_GROWTH: usize = 4;

/// How large the results of an expression may be.
#[derive(Clone, Copy, PartialEq)]
enum Growth {
    /// As large as the constants that nothing else reads, so that the model does not grow.
    None,
    /// Or each as large as its inputs. A pass that computes on a shared weight has decided to copy it.
    UpToInputs,
}

struct Folder<'a> {
    editor: &'a mut Editor,
    meter: &'a mut Meter,
    growth: Growth,
    /// The fuel that is left to the rest of the pass. A model with many expensive nodes keeps some of them instead.
    reserved_fuel: u64,
    /// Why nodes were left.
    reasons: HashMap<NodeId, UnfoldedReason>,
    shared: SharedInputs,
    folded: usize,
}

impl Editor {
    /// Puts constants in place of these nodes where the model does not grow by it. Returns how many it folded.
    pub fn fold(&mut self, meter: &mut Meter, nodes: &[NodeId]) -> HostResult<usize> {
        let mut folder = Folder::new(self, meter, Growth::None);
        folder.run(nodes)?;
        Ok(folder.folded)
    }

    /// Folds the nodes that a pass has added, and notes in [`unfolded`](Self::unfolded) those on constants that stay.
    pub fn fold_added(&mut self, meter: &mut Meter, nodes: &[NodeId]) -> HostResult<()> {
        let mut folder = Folder::new(self, meter, Growth::UpToInputs);
        folder.run(nodes)?;
        self.unfolded = folder.list_unfolded(nodes)?;
        Ok(())
    }

    /// Creates the [`store`](Self::store) on first use, since that visits every weight.
    pub fn open_store(&mut self, meter: &Meter) {
        self.store.get_or_insert_with(|| {
            let original = usize::try_from(meter.workload().bytes).unwrap_or(usize::MAX);
            let store =
                Store::new(original.saturating_mul(UNCOUNTED_GROWTH).saturating_sub(self.module.weight_bytes()));
            // A session is about to load all weights.
            if self.module.assumptions() == Assumptions::OwnRuntime { store.preferring_memory() } else { store }
        });
    }
}

impl<'a> Folder<'a> {
    fn new(editor: &'a mut Editor, meter: &'a mut Meter, growth: Growth) -> Self {
        let reserved_fuel = meter.fuel_left() / 4;
        Self {
            editor,
            meter,
            growth,
            reserved_fuel,
            reasons: HashMap::default(),
            shared: SharedInputs::default(),
            folded: 0,
        }
    }

    fn module(&self) -> &Module {
        &self.editor.module
    }

    fn store(&mut self) -> (&mut Store, &mut Meter) {
        self.editor.open_store(self.meter);
        (self.editor.store.as_mut().expect("it is open"), self.meter)
    }

    fn run(&mut self, nodes: &[NodeId]) -> HostResult<()> {
        let mut nodes = std::borrow::Cow::Borrowed(nodes);
        for _ in 0..MAX_ROUNDS {
            let mut first_nodes = Vec::new();
            for &node in nodes.iter() {
                // An earlier fold may have made it unnecessary.
                if self.module().node(node).is_ok() && self.fold_alone(node)? {
                    first_nodes.push(node);
                }
            }
            first_nodes.retain(|&node| self.module().node(node).is_ok());
            if first_nodes.is_empty() {
                break;
            }
            let listed = HashSet::from_iter(nodes.iter().copied());
            let editor = &*self.editor;
            let admits = |node| listed.contains(&node) && is_foldable(editor, node);
            let all = Expression::downstream_of(&editor.module, self.meter, first_nodes, admits)?;
            if all.nodes().iter().any(|&node| result_size(self.module(), node).is_none()) {
                self.editor.refresh(self.meter)?;
            }
            let folded = self.folded;
            for expression in all.components(self.module(), self.growth == Growth::None) {
                self.fold_most_of(&expression)?;
            }
            if self.folded == folded {
                break;
            }
            nodes = Vec::from(all.nodes()).into();
        }
        Ok(())
    }

    /// Folds a node unless the model would grow. Returns whether it stays although it could be computed.
    fn fold_alone(&mut self, id: NodeId) -> HostResult<bool> {
        let module = &self.editor.module;
        let node = &module[id];
        self.meter.charge_each(1 + node.inputs.len() + node.outputs.len(), FUEL_PER_VISIT)?;
        let is_computable = has_constant_inputs(module, id);
        let known: Option<Vec<_>> = outputs(node).map(|output| module[output].fact.to_tensor()).collect();
        if (!is_computable && known.is_none()) || !is_foldable(self.editor, id) {
            return Ok(false);
        }
        if self.reasons.get(&id).is_some_and(UnfoldedReason::is_permanent) {
            return Ok(is_computable);
        }
        let results = Vec::from_iter(outputs(node));
        if let Some(tensors) = known {
            let bytes = tensors.iter().map(Tensor::byte_size).sum::<usize>();
            if node.op.is("Constant") && node.attributes.get("sparse_value").is_none() || bytes <= SLACK_BYTES {
                return self.replace(&[id], &results, tensors).map(|()| false);
            }
            let expression = Expression::new(vec![id]);
            // They may share an input's bytes now, but a file or a session has each in full.
            let available = match self.growth {
                Growth::None => expression.freed(module),
                Growth::UpToInputs => expression.constants(module),
            };
            if bytes > SLACK_BYTES + total_size(module, &available) {
                self.reasons.insert(id, UnfoldedReason::Growth);
                return Ok(is_computable);
            }
            self.charge_results(&expression.freed(module), &tensors, bytes)?;
            return self.replace(&[id], &results, tensors).map(|()| false);
        }
        if result_size(module, id).is_none() {
            self.editor.refresh(self.meter)?;
        }
        let expression = Expression::new(vec![id]);
        Ok(!(expression.keeps_size(self.module(), &results) && self.fold_results(&expression, &results)?))
    }

    /// Folds the whole expression if it may, or else what is left without the nodes that prevent that.
    fn fold_most_of(&mut self, whole: &Expression) -> HostResult<()> {
        let constant_bytes = total_size(self.module(), &whole.constants(self.module()));
        let largest = constant_bytes.saturating_mul(INTERMEDIATE_GROWTH).saturating_add(INTERMEDIATE_BYTES);
        for &node in whole.nodes() {
            let reason = match (result_size(self.module(), node), &self.module()[node].type_error) {
                (Some(bytes), _) if bytes <= largest => continue,
                (Some(_), _) => UnfoldedReason::Growth,
                (None, Some(error)) => UnfoldedReason::fails(error),
                (None, None) => UnfoldedReason::UnknownSize,
            };
            self.reasons.insert(node, reason);
        }
        let is_possible = |this: &Self, node| {
            result_size(this.module(), node).is_some_and(|bytes| bytes <= largest)
                && !this.reasons.get(&node).is_some_and(UnfoldedReason::is_permanent)
        };
        let mut part = whole.without(self.module(), |node| !is_possible(self, node));
        for _ in 0..MAX_ATTEMPTS {
            if part.nodes().is_empty() {
                break;
            }
            part.charge_visit(&self.editor.module, self.meter)?;
            let module = &self.editor.module;
            let results = part.results(module);
            let may_copy = self.growth == Growth::UpToInputs;
            if part.keeps_size(module, &results) || may_copy && part.only_copies(module, &results, whole) {
                if self.fold_results(&part, &results)? {
                    return Ok(());
                }
                part = part.without(self.module(), |node| !is_possible(self, node));
            } else {
                let last = part.nodes_to_give_up(module);
                self.reasons.extend(last.iter().map(|&node| (node, UnfoldedReason::Growth)));
                part = part.without(module, |node| last.contains(&node));
            }
        }

        // Small values are worth folding even if the large ones that they come from stay.
        let possible = whole.without(self.module(), |node| !is_possible(self, node));
        let results = possible.small_results(self.module());
        if !results.is_empty() {
            self.fold_results(&possible.upstream_of(self.module(), &results), &results)?;
        }
        Ok(())
    }

    /// Computes these values and puts constants in their place, or notes which node prevents that.
    fn fold_results(&mut self, expression: &Expression, results: &[ValueId]) -> HostResult<bool> {
        match self.evaluate(expression, results)? {
            Ok(tensors) => self.replace(expression.nodes(), results, tensors).map(|()| true),
            Err((node, reason)) => {
                self.reasons.insert(node, reason);
                Ok(false)
            }
        }
    }

    /// Charges for new constants, which take the place of the `freed` ones. Of their bytes, `unstored` have not been
    /// counted, because they are deferred or shared.
    fn charge_results(&mut self, freed: &[ValueId], tensors: &[Tensor], unstored: usize) -> HostResult<()> {
        if unstored == 0 && !tensors.iter().any(Tensor::is_deferred) {
            return Ok(());
        }
        let growth = unstored.saturating_sub(total_size(self.module(), freed));
        let constants = freed.iter().filter_map(|&value| self.module().constant(value));
        // Reading a deferred constant once was paid for when it was made.
        let mut paid = constants.map(|tensor| tensor.effort().work).fold(0, u64::saturating_add);
        for tensor in tensors.iter().filter(|tensor| tensor.is_deferred()) {
            Store::charge_deferred(self.meter, tensor, paid)?;
            paid = paid.saturating_sub(tensor.effort().work);
        }
        if growth < Tensor::LARGE_BYTES {
            return self.meter.allocate(growth);
        }
        let (store, meter) = self.store();
        store.count(meter, growth)
    }

    fn replace(&mut self, nodes: &[NodeId], results: &[ValueId], tensors: Vec<Tensor>) -> HostResult<()> {
        for (&old, tensor) in results.iter().zip(tensors) {
            // A node goes with the last of its results that is read.
            if let Ok(graph) = self.module().value(old).map(|old| old.graph) {
                let new = self.editor.module.add_constant(graph, tensor).map_err(ErrorKind::misuse)?;
                self.editor.replace(self.meter, old, new)?;
            }
        }
        self.folded += nodes.iter().filter(|&&node| self.module().node(node).is_err()).count();
        Ok(())
    }
}

fn is_foldable(Editor { module, rules, .. }: &Editor, node: NodeId) -> bool {
    rules.is_pure(module, node)
        && !module[node].attributes.has_references()
        && !rules.node_traits(module, node).contains(Traits::NEVER_FOLDED)
}

/// The bytes of these values, as far as they are known.
fn total_size(module: &Module, values: &[ValueId]) -> usize {
    values.iter().filter_map(|&value| size(module, value)).fold(0, usize::saturating_add)
}
