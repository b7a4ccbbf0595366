//! Keeps each graph's node list in topological order under edits.
//!
//! Ranks grow along the list, so "comes before" is one comparison, and a cycle is found by searching
//! only the nodes that an edit would put out of order.

use foldhash::HashSet;

use crate::{Error, Module, NodeId, Type, Use, ValueId};

/// The distance between the ranks of nodes that were appended one after the other.
const GAP: u64 = 1 << 28;

impl Module {
    /// Puts a node that is in no list after `previous`, or at the front.
    pub(crate) fn link(&mut self, id: NodeId, previous: Option<NodeId>) {
        let graph = self[id].graph;
        let next = previous.map_or(self[graph].first, |previous| self[previous].next);
        self.join(id, previous, Some(id));
        self.join(id, Some(id), next);

        // Dietz and Sleator's rule: spread out the first n nodes that span more than n² ranks.
        let base = previous.map_or(0, |previous| self[previous].rank);
        let (mut count, mut end) = (1, next);
        while let Some(crowded) = end.filter(|&end| self[end].rank - base <= (count + 1) * (count + 1)) {
            (count, end) = (count + 1, self[crowded].next);
        }
        let step = end.map_or(GAP, |end| (self[end].rank - base) / (count + 1));
        let mut node = Some(id);
        for position in 1..=count {
            let spread = &mut self.nodes[node.expect("these nodes were just counted")];
            spread.rank = base + position * step;
            node = spread.next;
        }
    }

    pub(crate) fn unlink(&mut self, id: NodeId) {
        self.join(id, self[id].previous, self[id].next);
    }

    /// Makes two nodes neighbours in the list that `member` belongs to. `None` is the list's end.
    fn join(&mut self, member: NodeId, previous: Option<NodeId>, next: Option<NodeId>) {
        let graph = self[member].graph;
        match previous {
            Some(previous) => self.nodes[previous].next = next,
            None => self.graphs[graph].first = next,
        }
        match next {
            Some(next) => self.nodes[next].previous = previous,
            None => self.graphs[graph].last = previous,
        }
    }

    /// Whether a node may act on a reader or a channel. No edit moves one such node past another.
    fn may_use_streams(&self, node: NodeId) -> bool {
        fn has_stream(ty: &Type) -> bool {
            matches!(ty, Type::Reader(_) | Type::Channel(_)) || ty.parts().iter().any(has_stream)
        }
        (!self[node].op.domain.is_empty() || self[node].attributes.graphs().next().is_some())
            && self.operands(node).any(|operand| has_stream(&self[operand].fact.ty))
    }

    /// Moves the computation of `value` ahead of places that are about to read it.
    ///
    /// Changes nothing if one of them cannot see the value, or is needed to compute it.
    pub(crate) fn make_available(&mut self, value: ValueId, places: &[Use]) -> Result<(), Error> {
        let graph = self[value].graph;
        if let Some(&place) = places.iter().find(|&&place| !self.encloses(graph, self.graph_of(place))) {
            return Err(Error::OutOfScope { value: self.describe_value(value), user: self.describe_use(place) });
        }
        let users = || places.iter().filter_map(|&place| self.user_in(graph, place));
        let Some(first) = users().min_by_key(|&user| self[user].rank) else { return Ok(()) };

        let late_producer = |value: ValueId| {
            self[value].producer().filter(|&node| self[node].graph == graph && self[node].rank >= self[first].rank)
        };
        let mut late = HashSet::default();
        let mut pending = Vec::from_iter(late_producer(value));
        while let Some(node) = pending.pop() {
            if late.insert(node) {
                if self.may_use_streams(node) {
                    let earlier = std::iter::successors(self[node].previous, |&node| self[node].previous);
                    let mut passed = earlier.take_while(|&node| self[node].rank >= self[first].rank);
                    pending.extend(passed.find(|&node| self.may_use_streams(node)));
                }
                pending.extend(self.operands(node).filter_map(late_producer));
            }
        }
        if let Some(user) = users().find(|user| late.contains(user)) {
            return Err(Error::Cycle { value: self.describe_value(value), user: self.describe_node(user) });
        }

        let mut late = Vec::from_iter(late);
        late.sort_by_key(|&node| self[node].rank);
        for node in late {
            self.unlink(node);
            self.link(node, self[first].previous);
        }
        Ok(())
    }
}
