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
    /// Maps each function's operator to its index in the header. If two define the same operator, the first wins.
    pub fn function_table(&self) -> HashMap<Op, usize> {
        self.header.functions.iter().enumerate().rev().map(|(index, function)| (function.op.clone(), index)).collect()
    }

    /// The operator of each node in these graphs and in those nested in them.
    fn operators_within(&self, roots: impl Iterator<Item = GraphId>) -> impl Iterator<Item = &Op> {
        let graphs = roots.flat_map(|root| self.graphs_within(root));
        graphs.flat_map(|graph| self.nodes(graph)).map(|node| &self[node].op)
    }

    /// For each function, the number of nodes after inlining it and everything that it calls. `None` if it reaches a
    /// recursive call.
    pub fn expanded_sizes(&self) -> Vec<Option<usize>> {
        let table = self.function_table();
        let count = self.header.functions.len();
        let mut sizes = vec![0usize; count];
        let mut unresolved_calls = vec![0; count];
        let mut callers = vec![Vec::new(); count];
        for (caller, function) in self.header.functions.iter().enumerate() {
            for op in self.operators_within(function.graphs()) {
                sizes[caller] += 1;
                if let Some(&callee) = table.get(op) {
                    unresolved_calls[caller] += 1;
                    callers[callee].push(caller);
                }
            }
        }
        let mut ready = Vec::from_iter((0..count).filter(|&function| unresolved_calls[function] == 0));
        while let Some(callee) = ready.pop() {
            for &caller in &callers[callee] {
                sizes[caller] = sizes[caller].saturating_add(sizes[callee]);
                unresolved_calls[caller] -= 1;
                if unresolved_calls[caller] == 0 {
                    ready.push(caller);
                }
            }
        }
        sizes
            .into_iter()
            .zip(unresolved_calls)
            .map(|(size, unresolved_calls)| (unresolved_calls == 0).then_some(size))
            .collect()
    }

    /// Removes the functions that define these operators. Their calls stay.
    pub fn remove_functions(&mut self, is_removed: impl Fn(&Op) -> bool) {
        for function in Vec::from_iter(self.header.functions.extract_if(.., |function| is_removed(&function.op))) {
            function.graphs().for_each(|root| self.remove_graph(root));
        }
    }

    /// Removes the functions that no run can reach, and the imports of their domains if nothing else needs them.
    pub fn prune_functions(&mut self) {
        if self.header.functions.is_empty() {
            return;
        }
        let mut unreached = self.function_table();
        let mut reached = HashSet::default();
        let mut domains = HashSet::default();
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
        let mut unused_domains = HashSet::default();
        for (index, function) in std::mem::take(&mut self.header.functions).into_iter().enumerate() {
            if reached.contains(&index) {
                self.header.functions.push(function);
                continue;
            }
            for root in function.graphs() {
                self.remove_graph(root);
            }
            unused_domains
                .extend(Some(function.op.domain).filter(|domain| !domain.is_empty() && !domains.contains(domain)));
        }
        // A model must import something.
        if self.header.opsets.0.iter().any(|(domain, _)| !unused_domains.contains(domain)) {
            self.header.opsets.0.retain(|(domain, _)| !unused_domains.contains(domain));
        }
    }
}
