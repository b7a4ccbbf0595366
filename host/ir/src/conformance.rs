//! The checks that a commit applies to added and edited nodes. Errors that the model already had do not fail a commit.

use foldhash::HashSet;
use smallvec::SmallVec;

use crate::arena::Before;
use crate::{Changes, DType, Error, Fact, Module, NoRules, Node, NodeId, Site, TypeRules, Use, ValueId, memory};

/// Rules that edits must follow in addition to the type rules. A loaded file may contain nodes that violate them.
pub trait EditRules: TypeRules {
    /// Refuses a node that breaks its operator's schema, or whose operator its domain does not have.
    fn check_schema(&self, _site: &Site<'_>) -> Result<(), String> {
        Ok(())
    }

    /// Refuses a node that our runtime could run with these results, but that its opset does not allow.
    fn check_portable(&self, _site: &Site<'_>, _results: &[Option<&Fact>]) -> Result<(), String> {
        Ok(())
    }
}

impl EditRules for NoRules {}

impl Module {
    /// Whether the node is invalid whatever its inputs hold.
    pub fn breaks_schema(&self, id: NodeId, rules: &dyn EditRules) -> bool {
        self.with_node_site(id, |site| rules.check_schema(site)).is_err()
    }

    /// Refuses a node whose [`type_error`](Node::type_error) the open transaction caused. `before` is the node as it
    /// was, and `inlined` has the nodes that came from the bodies of functions.
    pub(crate) fn check_type_error(
        &self,
        id: NodeId,
        before: Option<Before<Node>>,
        inlined: &HashSet<NodeId>,
        rules: &dyn EditRules,
    ) -> Result<(), Error> {
        let node = &self[id];
        let Some(type_error) = &node.type_error else { return Ok(()) };
        let breaks_schema = self.breaks_schema(id, rules);
        let is_caused_by_edit = match before {
            None if breaks_schema => !inlined.contains(&id),
            Some(before) if breaks_schema => !has_same_form(before, node),
            // More precise types can reveal an error that a subgraph always had, in a branch that never runs.
            _ => node.graph == Self::MAIN && before.is_none_or(|before| before.cold.type_error.is_none()),
        };
        if is_caused_by_edit {
            Err(Error::Type { node: self.describe_node(id), message: type_error.to_string() })
        } else {
            Ok(())
        }
    }

    /// Refuses changes that add a node that is not [portable](EditRules::check_portable), unless the model already had
    /// one.
    pub(crate) fn check_portable(
        &self,
        changes: &Changes,
        inlined: &HashSet<NodeId>,
        rules: &dyn EditRules,
    ) -> Result<(), Error> {
        let added = changes.added.iter().filter(|id| !inlined.contains(id));
        let written = added.chain(&changes.edited).copied().chain(self.readers_of_retyped_values());
        let mut seen = memory::zeroed::<bool>(self.node_bound());
        let mut errors = written
            .filter(|&id| !std::mem::replace(&mut seen[id.index()], true))
            .filter_map(|id| Some((id, self.portability_error(id, rules)?)))
            .peekable();
        if errors.peek().is_none() {
            return Ok(());
        }
        let mut original = self.clone();
        original.rollback();
        let mut nodes = original.graphs_within(Self::MAIN).into_iter().flat_map(|graph| original.nodes(graph));
        if nodes.any(|id| original.portability_error(id, rules).is_some()) {
            return Ok(());
        }
        // If a node's input types were unknown before, it may never have been portable.
        let was_untyped = |id: NodeId| {
            let is_untyped = |&input: &ValueId| original[input].fact.dtype() == DType::Undefined;
            original.node(id).is_ok_and(|node| node.inputs.iter().flatten().any(is_untyped))
        };
        match errors.find(|&(id, _)| !was_untyped(id)) {
            Some((id, message)) => Err(Error::Type { node: self.describe_node(id), message }),
            None => Ok(()),
        }
    }

    fn readers_of_retyped_values(&self) -> impl Iterator<Item = NodeId> {
        let retyped = self.values.touched().filter(|(_, before, value)| {
            value.alive && before.is_some_and(|before| before.hot.fact.dtype() != value.fact.dtype())
        });
        retyped.flat_map(|(_, _, value)| &value.uses).filter_map(|usage| match *usage {
            Use::Input(node, _) => Some(node),
            Use::Output(..) => None,
        })
    }

    /// Why a node is ill-typed, or has types that its opset does not allow.
    pub fn node_error(&self, id: NodeId, rules: &dyn EditRules) -> Option<String> {
        self[id].type_error.as_ref().map(ToString::to_string).or_else(|| self.portability_error(id, rules))
    }

    fn portability_error(&self, id: NodeId, rules: &dyn EditRules) -> Option<String> {
        let node = Some(&self[id]).filter(|node| node.type_error.is_none())?;
        let results: SmallVec<[Option<&Fact>; 2]> =
            node.outputs.iter().map(|output| output.map(|output| &*self[output].fact)).collect();
        self.with_node_site(id, |site| rules.check_portable(site, &results)).err()
    }
}

/// Whether both have the same attributes, and omit the same inputs.
fn has_same_form(before: Before<Node>, node: &Node) -> bool {
    before.cold.attributes.identical(&node.attributes)
        && before.hot.inputs.iter().map(Option::is_some).eq(node.inputs.iter().map(Option::is_some))
}
