//! Which functions a model calls, and what they expand to.

use foldhash::{HashMap, HashSet};

use crate::{Function, GraphId, Module, Op};

impl Function {
    /// The graphs that it owns: those among its defaults, and its body.
    pub fn graphs(&self) -> impl Iterator<Item = GraphId> + '_ {
        self.defaults.graphs().chain([self.body])
    }
}

impl Module {
    /// Each function's place in the header, by its operator. Of two for one operator, the first counts.
    pub fn function_table(&self) -> HashMap<Op, usize> {
        self.header.functions.iter().enumerate().rev().map(|(index, function)| (function.op.clone(), index)).collect()
    }

    /// The operator of each node in these graphs and in those nested in them.
    fn operators_within(&self, roots: impl Iterator<Item = GraphId>) -> impl Iterator<Item = &Op> {
        let graphs = roots.flat_map(|root| self.graphs_within(root));
        graphs.flat_map(|graph| self.nodes(graph)).map(|node| &self[node].op)
    }

    /// For each function, how many nodes it takes to inline it and all that it calls; `None` if that never ends.
    pub fn expanded_sizes(&self) -> Vec<Option<usize>> {
        let (table, count) = (self.function_table(), self.header.functions.len());
        let (mut sizes, mut waiting, mut callers) = (vec![0usize; count], vec![0; count], vec![Vec::new(); count]);
        for (caller, function) in self.header.functions.iter().enumerate() {
            for op in self.operators_within(function.graphs()) {
                sizes[caller] += 1;
                if let Some(&callee) = table.get(op) {
                    waiting[caller] += 1;
                    callers[callee].push(caller);
                }
            }
        }
        let mut ready = Vec::from_iter((0..count).filter(|&function| waiting[function] == 0));
        while let Some(callee) = ready.pop() {
            for &caller in &callers[callee] {
                sizes[caller] = sizes[caller].saturating_add(sizes[callee]);
                waiting[caller] -= 1;
                ready.extend((waiting[caller] == 0).then_some(caller));
            }
        }
        sizes.into_iter().zip(waiting).map(|(size, waiting)| (waiting == 0).then_some(size)).collect()
    }

    /// Removes the functions that no run can reach, and the imports of their domains if nothing else needs them.
    pub fn prune_functions(&mut self) {
        if self.header.functions.is_empty() {
            return;
        }
        let mut unreached = self.function_table();
        let (mut reached, mut domains) = (HashSet::default(), HashSet::default());
        let mut pending = vec![Self::MAIN];
        while let Some(root) = pending.pop() {
            for op in self.operators_within([root].into_iter()) {
                domains.insert(op.domain.clone());
                if let Some(index) = unreached.remove(op) {
                    reached.insert(index);
                    pending.extend(self.header.functions[index].graphs());
                }
            }
        }
        let mut idle = HashSet::default();
        for (index, function) in std::mem::take(&mut self.header.functions).into_iter().enumerate() {
            if reached.contains(&index) {
                self.header.functions.push(function);
                continue;
            }
            function.graphs().for_each(|root| self.remove_graph(root));
            idle.extend(Some(function.op.domain).filter(|domain| !domain.is_empty() && !domains.contains(domain)));
        }
        // A model must import something.
        if self.header.opsets.0.iter().any(|(domain, _)| !idle.contains(domain)) {
            self.header.opsets.0.retain(|(domain, _)| !idle.contains(domain));
        }
    }
}
