//! A model's functions: defining them, which of them it calls, and what they expand to.

use foldhash::{HashMap, HashSet};

use crate::detached::Detached;
use crate::{
    AttributeValue, Attributes, DType, Dim, EditRules, Error, Function, GraphId, Module, NodeId, NodeSpec, Op, Opsets,
    Type, ValueId,
};

impl Function {
    /// The graphs that it owns: those among its defaults, and its body.
    pub fn graphs(&self) -> impl Iterator<Item = GraphId> + '_ {
        self.defaults.graphs().chain([self.body])
    }
}

impl Module {
    /// Makes a [detached](Self::new_graph) graph the body of a function, in place of any that defines `op` now. It imports
    /// the domain at version 1 if the model lacks it.
    pub fn define_function(&mut self, op: Op, body: GraphId, defaults: Attributes) -> Result<(), Error> {
        if self.graph(body)?.detached != Some(Detached::Body) {
            return Err(Error::Invalid("the body of a function must be a new graph that is nested in no other".into()));
        }
        if self[body].outputs.is_empty() {
            return Err(Error::Invalid(format!("function {op} has no outputs")));
        }
        self.graphs[body].detached = None;
        // A function serves arguments of any type.
        for input in self[body].inputs.clone() {
            self.values[input].declared = None;
        }
        if !self.imports(&op.domain) {
            self.header.opsets.0.push((op.domain.clone(), 1));
        }
        self.remove_functions(|defined| *defined == op);
        self.push_function(op, body, defaults);
        Ok(())
    }

    pub(crate) fn push_function(&mut self, op: Op, body: GraphId, defaults: Attributes) {
        let (parameters, opsets, extra) = Default::default();
        self.header.functions.push(Function { op, body, parameters, defaults, opsets, extra });
        self.update_function(self.header.functions.len() - 1);
    }

    /// Makes a function import the domains of its nodes, at the model's versions where it has them, and declare the
    /// attributes that they refer to.
    pub fn update_function(&mut self, index: usize) {
        let function = &self.header.functions[index];
        let mut opsets = Opsets::default();
        let mut parameters = function.parameters.clone();
        let mut declared =
            HashSet::from_iter(parameters.iter().chain(function.defaults.0.iter().map(|it| &it.name)).cloned());
        let graphs = function.graphs().flat_map(|root| self.graphs_within(root));
        for node in graphs.flat_map(|graph| self.nodes(graph)).map(|node| &self[node]) {
            let domain = &node.op.domain;
            if opsets.version(domain).is_none() {
                let version = self.header.opsets.version(domain).or(function.opsets.version(domain));
                opsets.0.extend(version.map(|version| (domain.clone(), version)));
            }
            for attribute in &node.attributes.0 {
                if let AttributeValue::Ref(name, _) = &attribute.value
                    && declared.insert(name.clone())
                {
                    parameters.push(name.clone());
                }
            }
        }
        // Its constants are saved as nodes.
        if opsets.version("").is_none() && self.weights(function.body).next().is_some() {
            opsets.0.extend(self.header.opsets.version("").map(|version| (Default::default(), version)));
        }
        let function = &mut self.header.functions[index];
        function.opsets = opsets;
        function.parameters = parameters;
    }

    /// Infers the element types and ranks of a call's results, from a temporary copy of the function's body. They
    /// replace declarations that they contradict.
    pub fn infer_call(&mut self, call: NodeId, function: &Function, rules: &dyn EditRules) -> Result<(), Error> {
        let node = self.node(call)?.clone();
        let scratch = self.new_graph(Some(node.graph))?;
        let spec = NodeSpec {
            outputs: node.outputs.iter().map(|_| Some(Default::default())).collect(),
            attributes: node.attributes.clone(),
            ..NodeSpec::new(node.op.clone(), node.inputs.iter().copied())
        };
        let copy = self.push_node(scratch, spec);
        for result in Vec::from_iter(self[copy].outputs.iter().flatten().copied()) {
            self.push_output(scratch, result);
        }
        let inlined = self.inline_call(copy, function);
        self.refresh(rules);
        let type_error = self.nodes(scratch).find_map(|id| Some((id, self.node_error(id, rules)?)));
        let type_error = type_error.map(|(id, message)| Error::Type {
            node: format!("{} in function {}", self.describe_node(id), node.op),
            message,
        });
        let types = Vec::from_iter(self[scratch].outputs.iter().map(|&result| self[result].fact.ty.clone()));
        self.drop_graph(scratch);
        inlined.and(type_error.map_or(Ok(()), Err))?;
        for (&result, ty) in node.outputs.iter().flatten().zip(&types) {
            // No file can declare a tensor without an element type.
            let ty = if ty.tensor().is_some_and(|it| it.dtype == DType::Undefined) { &Type::Unknown } else { ty };
            if self[result].declared.as_ref().is_some_and(|declared| !declared.agrees(ty)) {
                self.declare(result, None);
            }
            self.declare_call_result(result, ty);
        }
        for changed in self.record(call, Default::default()) {
            self.mark_users(changed);
        }
        Ok(())
    }

    /// A call has no type rule, so a declaration keeps the element type and the rank of its result known.
    pub(crate) fn declare_call_result(&mut self, result: ValueId, inferred: &Type) {
        if self[result].declared.is_none() && *inferred != Type::Unknown {
            self.declare(result, Some(inferred.map_dims(&|_, _| Dim::Unknown)));
        }
        let rank = |ty: &Type| Some(ty.tensor()?.dims.as_ref()?.len());
        self.values[result].is_declared_by_inference =
            self[result].declared.as_deref().and_then(rank) == rank(inferred);
    }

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
            unused_domains.extend(
                Some(function.op.domain.clone()).filter(|domain| !domain.is_empty() && !domains.contains(domain)),
            );
        }
        // A model must import something.
        if self.header.opsets.0.iter().any(|(domain, _)| !unused_domains.contains(domain)) {
            self.header.opsets.0.retain(|(domain, _)| !unused_domains.contains(domain));
        }
    }
}
