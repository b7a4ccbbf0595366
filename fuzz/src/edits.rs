//! Every edit either fails or leaves the module well-formed, and a rolled-back transaction restores the module exactly.

use tensorcell_ir::text::print;
use tensorcell_ir::{
    AttributeValue, DType, Error, GraphId, Module, Names, NodeId, NodeSpec, Op, Tensor, TensorType, ValueId,
};
use tensorcell_ops::{Registry, Schema};

use crate::{small_module, split_at_nul};

const OPERATORS: &[&str] =
    &["Add", "Mul", "MatMul", "Concat", "Reshape", "Expand", "Gather", "Shape", "Identity", "Split", "If", "acme.F"];

/// The input is a module, a zero byte, and four bytes for each edit.
pub fn edits(data: &[u8]) -> bool {
    let (module, edits) = split_at_nul(data);
    let Some(mut module) = small_module(module) else { return false };
    module.infer(Registry::standard());
    for transaction in edits.as_chunks::<4>().0.split_inclusive(|edit| edit[0] >= 224).take(20) {
        let before = state(&module);
        let names = output_names(&module);
        module.begin();
        let mut extracted = false;
        for &numbers in transaction.iter().take(30) {
            extracted |= edit(&mut module, numbers) == Ok(true);
            module.verify().unwrap();
        }
        let committed = match transaction[transaction.len() - 1][0] {
            248.. => {
                module.rollback();
                false
            }
            _ => module.commit(Registry::standard()).is_ok(),
        };
        module.verify().unwrap();
        assert!(committed || state(&module) == before, "an undone transaction left a trace");
        assert!(extracted || output_names(&module) == names, "an output lost its name");
    }
    crate::models::check_module(module)
}

fn state(module: &Module) -> (String, usize, usize) {
    (print(module), module.op_counts().len(), module.value_bound())
}

fn output_names(module: &Module) -> Vec<String> {
    let names = Names::of(module);
    module[Module::MAIN].outputs.iter().map(|&output| names[output].to_string()).collect()
}

/// The attribute names of every revision of the operator.
fn attribute_names(op: &Op) -> Vec<&'static str> {
    let revisions = Registry::standard().schema(op).into_iter().flat_map(Schema::revisions);
    revisions.flat_map(|revision| &revision.attributes).map(|attribute| attribute.name).collect()
}

/// Applies one edit, with ids that may be stale or out of scope. Returns whether it replaced the graph's outputs.
fn edit(module: &mut Module, [kind, first, second, third]: [u8; 4]) -> Result<bool, Error> {
    let id = |number: u8, bound: usize| u32::from(number) % (bound as u32 + 1);
    let [a, b] = [first, second].map(|number| ValueId(id(number, module.value_bound())));
    let node = NodeId(id(third, module.node_bound()));
    let graph = GraphId(id(third, module.graph_bound()));
    // Plugins are never shown the bodies of functions.
    let is_hidden = |graph| module.graph(graph).is_ok() && !module.encloses(Module::MAIN, graph);
    let graphs = [a, b].into_iter().filter_map(|id| Some(module.value(id).ok()?.graph));
    if graphs.chain(module.node(node).map(|node| node.graph)).chain([graph]).any(is_hidden) {
        return Ok(false);
    }
    let small = i64::from(second % 6) - 2;
    let choose = |list: &[&'static str]| list[usize::from(first) % list.len()];
    let value: AttributeValue = if second < 128 { small.into() } else { vec![small + 1, 0].into() };
    match kind % 20 {
        0..=2 => {
            let inputs = [a, b].into_iter().take(if kind % 20 == 0 { 1 } else { 2 });
            let mut spec = NodeSpec::new(OPERATORS[usize::from(third / 8) % OPERATORS.len()], inputs);
            if attribute_names(&spec.op).contains(&"axis") {
                spec.attributes.set("axis", 0);
            }
            module.add_node(GraphId(id(third % 8 / 2, module.graph_bound())), spec, Registry::standard())?;
        }
        3 | 4 => module.replace_uses(a, b)?,
        5 => module.set_input(node, usize::from(second % 4), (second < 200).then_some(a))?,
        6 => module.set_output(graph, usize::from(second % 3), a)?,
        7 => {
            let mut names = attribute_names(&module.node(node)?.op);
            names.push("unheard_of");
            module.set_attribute(node, choose(&names), (second < 200).then_some(value))?;
        }
        8 => module.remove_node(node)?,
        9 => _ = module.add_constant(graph, Tensor::vector(vec![small; usize::from(first % 3)]))?,
        10 => module.remove_constant(a)?,
        11 => {
            module.value(a)?;
            module.prune(a, |_, _| true);
        }
        12 => module.inline_subgraph(graph)?,
        13 => {
            if let Some(&index) = module.function_table().get(&module.node(node)?.op) {
                module.inline_call(node, &module.header.functions[index].clone())?;
            }
        }
        14 => module.prune_functions(),
        15 => module.freeze_inputs(&[a])?,
        16 => return module.extract(&[a], &[b], false).map(|()| true),
        17 => module.retype(a, DType::ALL[usize::from(second) % DType::ALL.len()])?,
        18 => {
            _ = module.add_input(choose(&["x", "y", "w", "", "new"]), TensorType::unranked(DType::F32).into(), None)?
        }
        _ => module.refresh(Registry::standard()),
    }
    Ok(false)
}
