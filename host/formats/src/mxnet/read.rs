//! From a symbol and its arrays to a module.

use foldhash::{HashMap, HashSet};
use tensorcell_ir::{DType, Dim, Header, Module, Name, NodeSpec, Op, Opsets, TensorType, ValueId, Variable};

use super::Source;
use super::params::{Array, DTYPES};
use super::symbol::{Entry, Node, Symbol, VARIABLE, auxiliary_at};
use crate::Problem;

/// The version of ONNX's operators that a pass may add, and that the lowering writes.
const OPSET: i64 = 17;
/// Limits the outputs that nothing reads. They take no space in the file, so a small file could declare any number.
const MAX_UNREAD: usize = 1 << 20;

/// Refuses parameters that the symbol cannot use.
pub fn check_arrays(symbol: &Symbol, arrays: &[Array]) -> Result<(), Problem> {
    let variables: HashSet<_> = symbol.variables().collect();
    let mut used = arrays.iter().filter(|array| variables.contains(array.name())).peekable();
    if let (None, Some(first), Some(weight)) = (used.peek(), arrays.first(), symbol.first_weight()) {
        return Err(Problem::invalid(format!(
            "its arrays have names such as {:?}, and the symbol's weights such as {weight:?}; it is of another model, \
             or was saved by Gluon's save_parameters and not by export",
            first.key
        )));
    }
    let unsupported =
        Vec::from_iter(used.filter_map(|it| Some(format!("{:?} is {}", it.key, it.tensor.as_ref().err()?))));
    if unsupported.is_empty() {
        return Ok(());
    }
    Err(Problem::invalid(format!("{}; save dense arrays, as tostype('default') makes them", unsupported.join(", "))))
}

pub fn module(symbol: Symbol, arrays: Vec<Array>) -> Result<(Module, Source), Problem> {
    let opsets = Opsets(vec![(crate::MXNET_DOMAIN.into(), 1), (Name::default(), OPSET)]);
    let mut module = Module::new(Header { opsets, ..Header::default() });
    let mut source = Source { arrays: arrays.into_iter().map(|array| (array, None)).collect(), ..Source::default() };
    let counts = output_counts(&symbol)?;
    let mut outputs = variables(&symbol, &mut module, &mut source);
    let find = |outputs: &[Vec<ValueId>], &Entry(node, output, _): &Entry| {
        let missing = || Problem::invalid(format!("no earlier node {node} has an output {output}"));
        outputs.get(node).and_then(|values| values.get(output).copied()).ok_or_else(missing)
    };
    let mut value_names: HashSet<Name> = symbol.variables().map(Into::into).collect();
    let mut node_names = HashSet::default();
    // The model's outputs are named first, so that they keep MXNet's names.
    let mut head_names = HashMap::default();
    for &Entry(position, index, _) in &symbol.heads {
        if let Some(node) = symbol.nodes.get(position).filter(|node| node.op != VARIABLE) {
            let name = || unique(&output_name(node, index), position, &mut value_names);
            head_names.entry((position, index)).or_insert_with(name);
        }
    }
    for (position, node) in symbol.nodes.iter().enumerate().filter(|(_, node)| node.op != VARIABLE) {
        let inputs = node.inputs.iter().map(|entry| find(&outputs, entry)).collect::<Result<Vec<_>, _>>();
        let inputs = inputs.map_err(|problem| problem.within(format_args!("inputs of node {:?}", node.name)))?;
        let mut spec = NodeSpec::new(Op::new(crate::MXNET_DOMAIN, &node.op), inputs);
        if !node.name.is_empty() {
            spec.name = unique(&node.name, position, &mut node_names);
        }
        let name = |index| {
            let reserved = head_names.remove(&(position, index));
            Some(reserved.unwrap_or_else(|| unique(&output_name(node, index), position, &mut value_names)))
        };
        spec.outputs = (0..counts[position]).map(name).collect();
        let option = |(name, text): (&String, &String)| tensorcell_ir::Attribute {
            name: name.into(),
            value: text.as_str().into(),
            extra: Default::default(),
        };
        spec.attributes.0 = node.attrs.iter().map(option).collect();
        let id = module.push_node(Module::MAIN, spec);
        outputs[position] = module[id].outputs.iter().flatten().copied().collect();
        source.nodes.insert(id, position);
    }
    for head in &symbol.heads {
        module.push_output(Module::MAIN, find(&outputs, head).map_err(|problem| problem.within("heads"))?);
    }
    module.verify()?;
    Ok((module, Source { symbol, ..source }))
}

/// MXNet's nodes may share a name, as those of a block that is called twice do. ONNX's nodes and values may not.
fn unique(name: &str, position: usize, taken: &mut HashSet<Name>) -> Name {
    let mut name = Name::from(name);
    while !taken.insert(name.clone()) {
        name = format!("{name}_{position}").into();
    }
    name
}

/// Adds the variables, and returns each node's outputs so far. MXNet binds by name, so one name is one variable.
fn variables(symbol: &Symbol, module: &mut Module, source: &mut Source) -> Vec<Vec<ValueId>> {
    let arrays: HashMap<Name, _> = source.arrays.iter().zip(0..).map(|((it, _), at)| (it.name().into(), at)).collect();
    let mut states = HashSet::default();
    for node in &symbol.nodes {
        let inputs = node.inputs.iter().enumerate();
        states.extend(inputs.filter(|(index, _)| auxiliary_at(&node.op, *index).is_some()).map(|(_, entry)| entry.0));
    }
    let mut outputs = vec![Vec::new(); symbol.nodes.len()];
    let mut named = HashMap::default();
    for (position, node) in symbol.nodes.iter().enumerate().filter(|(_, node)| node.op == VARIABLE) {
        let name = Name::from(&node.name);
        let add = || {
            let mut auxiliary = states.contains(&position);
            let value = match arrays.get(&name).map(|&at: &usize| &mut source.arrays[at]) {
                Some((Array { key, tensor: Ok(tensor), .. }, constant)) => {
                    auxiliary |= key.starts_with("aux:");
                    *constant.insert(module.push_constant(Module::MAIN, name.clone(), tensor.clone().into()))
                }
                _ => module.push_input(Module::MAIN, name.clone(), Some(input_type(node).into())),
            };
            let options = node.attrs.iter().map(|(key, text)| (key.into(), text.into())).collect();
            module.label_variable(value, Variable { auxiliary, options });
            source.variables.insert(value, position);
            value
        };
        outputs[position].push(*named.entry(&node.name).or_insert_with(add));
    }
    outputs
}

/// MXNet lets a caller give other sizes than `__shape__` has, so only its rank is binding.
fn input_type(node: &Node) -> TensorType {
    let dtype = node.attrs.get("__dtype__").and_then(|flag| DTYPES.get(flag.parse::<usize>().ok()?));
    let sizes = |shape: &String| shape.split(',').filter(|size| size.contains(|it: char| it.is_ascii_digit())).count();
    let rank = node.attrs.get("__shape__").map(sizes).filter(|&rank| rank > 0);
    TensorType { dtype: *dtype.unwrap_or(&DType::F32), dims: rank.map(|rank| vec![Dim::Unknown; rank].into()) }
}

/// Each node's number of outputs: the number in the file, or as many as other nodes read if that is more.
fn output_counts(symbol: &Symbol) -> Result<Vec<usize>, Problem> {
    let entries = || symbol.nodes.iter().flat_map(|node| &node.inputs).chain(&symbol.heads);
    let mut counts = vec![1; symbol.nodes.len()];
    match &symbol.node_row_ptr {
        Some(rows) if rows.len() == counts.len() + 1 && rows.is_sorted() => {
            counts = rows.windows(2).map(|pair| (pair[1] - pair[0]).max(1)).collect();
        }
        // MXNet does not read this field, so people who edit a file leave it stale.
        _ => {}
    }
    for &Entry(node, output, _) in entries().filter(|entry| entry.0 < symbol.nodes.len()) {
        counts[node] = counts[node].max(output.saturating_add(1));
    }
    let total = counts.iter().fold(0usize, |total, &count| total.saturating_add(count - 1));
    if total > entries().count() + MAX_UNREAD {
        return Err(Problem::invalid(format!("its nodes claim {total} outputs that nothing reads; it is damaged")));
    }
    Ok(counts)
}

/// What MXNet's `list_outputs` calls it.
fn output_name(node: &Node, index: usize) -> String {
    let numbered = node.op == "sort" || node.attrs.get("ret_typ").is_some_and(|kind| kind == "both" || kind == "value");
    let suffix = match (node.op.as_str(), index) {
        ("SliceChannel" | "split" | "_split_v2" | "_contrib_box_nms", _) => None,
        ("RNN", 1) => Some("state_output"),
        ("RNN", 2) => Some("statecell_output"),
        (_, 0) if !numbered => Some("output"),
        _ => None,
    };
    suffix.map_or_else(|| format!("{}_output{index}", node.name), |suffix| format!("{}_{suffix}", node.name))
}
