//! Copying a graph from one module into another.

use crate::{AttributeValue, Def, GraphId, Module, NodeSpec, ValueId};

impl Module {
    /// Adds a copy of another module's main graph, to be given to a node or a function. Weights are shared.
    pub fn import_graph(&mut self, source: &Module) -> GraphId {
        self.import_from(source, Self::MAIN, &mut vec![None; source.value_bound()])
    }

    /// `copies` is indexed by the ids of the source's values.
    fn import_from(&mut self, source: &Module, graph: GraphId, copies: &mut [Option<ValueId>]) -> GraphId {
        let target = self.push_graph();
        self.label_graph(target, source[graph].name.clone(), source[graph].extra.clone());
        for &input in &source[graph].inputs {
            let declared = source[input].declared.as_deref().cloned();
            copies[input.index()] = Some(self.push_input(target, source[input].name.clone(), declared));
        }
        for id in source.weights(graph) {
            let value = &source[id];
            let weight = value.weight.clone().expect("the value is listed among the weights");
            match copies[id.index()].filter(|_| value.def == Def::Input) {
                Some(input) => self.push_default(input, weight),
                None => copies[id.index()] = Some(self.push_constant(target, value.name.clone(), weight)),
            }
        }
        for node in source.nodes(graph).map(|node| &source[node]) {
            let mut attributes = node.attributes.clone();
            for attribute in &mut attributes.0 {
                let graphs = match &mut attribute.value {
                    AttributeValue::Graph(graph) => std::slice::from_mut(graph),
                    AttributeValue::Graphs(graphs) => graphs,
                    _ => continue,
                };
                graphs.iter_mut().for_each(|graph| *graph = self.import_from(source, *graph, copies));
            }
            let spec = NodeSpec {
                op: node.op.clone(),
                name: node.name.clone(),
                inputs: node.inputs.iter().map(|&input| copies[input?.index()]).collect(),
                outputs: node.outputs.iter().map(|&output| Some(source[output?].name.clone())).collect(),
                attributes,
                extra: node.extra.clone(),
            };
            let copy = self.push_node(target, spec);
            for (output, copy) in node.outputs.iter().flatten().zip(self[copy].outputs.clone().into_iter().flatten()) {
                copies[output.index()] = Some(copy);
            }
        }
        for &output in &source[graph].outputs {
            let copy = copies[output.index()].expect("an output is computed before the graph ends");
            if source[output].graph == graph {
                self.values[copy].declared = source[output].declared.clone();
            }
            self.push_output(target, copy);
        }
        target
    }
}
