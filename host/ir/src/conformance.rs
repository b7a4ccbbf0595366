//! What a commit asks of the nodes that edits wrote. A fault that the model already had is no edit's fault.

use foldhash::HashSet;
use smallvec::SmallVec;

use crate::{Changes, DType, Error, Fact, Module, NoRules, Node, NodeId, Site, TypeRules, Use, ValueId};

/// What edits must respect beside the type rules. A file may have nodes that these refuse.
pub trait EditRules: TypeRules {
    /// Refuses a node that breaks its operator's schema, or whose operator its domain does not have.
    fn check_schema(&self, _site: &Site<'_>) -> Result<(), String> {
        Ok(())
    }

    /// Refuses a node with these results that runs here, but that its opset does not allow.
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

    /// Refuses a node whose [`fault`](Node::fault) the open transaction caused. `before` is the node as it was, and
    /// `inlined` has the nodes that came from the bodies of functions.
    pub(crate) fn check_fault(
        &self,
        id: NodeId,
        before: Option<&Node>,
        inlined: &HashSet<NodeId>,
        rules: &dyn EditRules,
    ) -> Result<(), Error> {
        let node = &self[id];
        let Some(fault) = &node.fault else { return Ok(()) };
        let breaks_schema = self.breaks_schema(id, rules);
        let is_to_blame = match before {
            None if breaks_schema => !inlined.contains(&id),
            Some(before) if breaks_schema => !has_same_form(before, node),
            // Knowing more can reveal a fault that a subgraph always had, and that no run reaches.
            _ => node.graph == Self::MAIN && before.is_none_or(|before| before.fault.is_none()),
        };
        if is_to_blame { Err(Error::Type { node: self.describe_node(id), message: fault.to_string() }) } else { Ok(()) }
    }

    /// Refuses changes that bring the first node into the model that is not [portable](EditRules::check_portable).
    pub(crate) fn check_portable(
        &self,
        changes: &Changes,
        inlined: &HashSet<NodeId>,
        rules: &dyn EditRules,
    ) -> Result<(), Error> {
        let added = changes.added.iter().filter(|id| !inlined.contains(id));
        let written = added.chain(&changes.edited).copied().chain(self.readers_of_retyped_values());
        let mut seen = HashSet::default();
        let mut refusals = written
            .filter(|&id| seen.insert(id))
            .filter_map(|id| Some((id, self.why_not_portable(id, rules)?)))
            .peekable();
        if refusals.peek().is_none() {
            return Ok(());
        }
        let mut original = self.clone();
        original.rollback();
        let mut nodes = original.graphs_within(Self::MAIN).into_iter().flat_map(|graph| original.nodes(graph));
        if nodes.any(|id| original.why_not_portable(id, rules).is_some()) {
            return Ok(());
        }
        // Its element types may always have been these.
        let was_untyped = |id: NodeId| {
            let is_untyped = |&input: &ValueId| original[input].fact.dtype() == DType::Undefined;
            original.node(id).is_ok_and(|node| node.inputs.iter().flatten().any(is_untyped))
        };
        match refusals.find(|&(id, _)| !was_untyped(id)) {
            Some((id, message)) => Err(Error::Type { node: self.describe_node(id), message }),
            None => Ok(()),
        }
    }

    fn readers_of_retyped_values(&self) -> impl Iterator<Item = NodeId> {
        let retyped = self.values.touched().filter(|(_, before, value)| {
            value.alive && before.is_some_and(|before| before.fact.dtype() != value.fact.dtype())
        });
        retyped.flat_map(|(_, _, value)| &value.uses).filter_map(|place| match *place {
            Use::Input(node, _) => Some(node),
            Use::Output(..) => None,
        })
    }

    fn why_not_portable(&self, id: NodeId, rules: &dyn EditRules) -> Option<String> {
        let node = Some(&self[id]).filter(|node| node.fault.is_none())?;
        let results: SmallVec<[Option<&Fact>; 2]> =
            node.outputs.iter().map(|output| output.map(|output| &self[output].fact)).collect();
        self.with_node_site(id, |site| rules.check_portable(site, &results)).err()
    }
}

/// Whether both have the same attributes, and omit the same inputs.
fn has_same_form(a: &Node, b: &Node) -> bool {
    let given = |node: &Node| Vec::from_iter(node.inputs.iter().map(Option::is_some));
    a.attributes.identical(&b.attributes) && given(a) == given(b)
}
