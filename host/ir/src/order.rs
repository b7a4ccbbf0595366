//! Keeps each graph's node list in topological order under edits.
//!
//! Each node has an order key that increases along the list, so "comes before" is one comparison, and a cycle is found
//! by searching only the nodes that an edit would put out of order.

use foldhash::HashSet;

use crate::{Error, Module, NodeId, Type, Use, ValueId};

/// The distance between the order keys of nodes that were appended one after the other.
const GAP: u64 = 1 << 28;

impl Module {
    /// Puts a node that is in no list after `previous`, or at the front.
    pub(crate) fn link(&mut self, id: NodeId, previous: Option<NodeId>) {
        let graph = self[id].graph;
        let next = previous.map_or(self[graph].first, |previous| self[previous].next);
        self.join(id, previous, Some(id));
        self.join(id, Some(id), next);

        // Dietz and Sleator's order maintenance: relabel evenly the first n nodes whose keys span more than n².
        let base = previous.map_or(0, |previous| self[previous].order_key);
        let mut count = 1;
        let mut end = next;
        while let Some(crowded) = end.filter(|&end| self[end].order_key - base <= (count + 1) * (count + 1)) {
            count += 1;
            end = self[crowded].next;
        }
        let step = end.map_or(GAP, |end| (self[end].order_key - base) / (count + 1));
        let mut node = Some(id);
        for position in 1..=count {
            let relabelled = self.nodes.edit_hot(node.expect("these nodes were just counted"));
            relabelled.order_key = base + position * step;
            node = relabelled.next;
        }
    }

    pub(crate) fn unlink(&mut self, id: NodeId) {
        self.join(id, self[id].previous, self[id].next);
    }

    /// Makes two nodes neighbours in the list that `member` belongs to. `None` is the list's end.
    fn join(&mut self, member: NodeId, previous: Option<NodeId>, next: Option<NodeId>) {
        let graph = self[member].graph;
        match previous {
            Some(previous) => self.nodes.edit_hot(previous).next = next,
            None => self.graphs.edit_hot(graph).first = next,
        }
        match next {
            Some(next) => self.nodes.edit_hot(next).previous = previous,
            None => self.graphs.edit_hot(graph).last = previous,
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

    /// Reorders nodes so that `value` is computed before `usages`, which are about to read it.
    ///
    /// Fails without changes if `value` is out of scope for one of them, or depends on one.
    pub(crate) fn make_available(&mut self, value: ValueId, usages: &[Use]) -> Result<(), Error> {
        let graph = self[value].graph;
        if let Some(&usage) = usages.iter().find(|&&usage| !self.encloses(graph, self.graph_of(usage))) {
            return Err(Error::OutOfScope { value: self.describe_value(value), user: self.describe_use(usage) });
        }
        let users = || usages.iter().filter_map(|&usage| self.user_in(graph, usage));
        let Some(first) = users().min_by_key(|&user| self[user].order_key) else { return Ok(()) };

        let late_producer = |value: ValueId| {
            self[value]
                .producer()
                .filter(|&node| self[node].graph == graph && self[node].order_key >= self[first].order_key)
        };
        let mut late = HashSet::default();
        let mut pending = Vec::from_iter(late_producer(value));
        while let Some(node) = pending.pop() {
            if late.insert(node) {
                if self.may_use_streams(node) {
                    let earlier = std::iter::successors(self[node].previous, |&node| self[node].previous);
                    let mut passed = earlier.take_while(|&node| self[node].order_key >= self[first].order_key);
                    pending.extend(passed.find(|&node| self.may_use_streams(node)));
                }
                pending.extend(self.operands(node).filter_map(late_producer));
            }
        }
        if let Some(user) = users().find(|user| late.contains(user)) {
            return Err(Error::Cycle { value: self.describe_value(value), user: self.describe_node(user) });
        }

        let mut late = Vec::from_iter(late);
        late.sort_by_key(|&node| self[node].order_key);
        for node in late {
            self.unlink(node);
            self.link(node, self[first].previous);
        }
        Ok(())
    }
}
