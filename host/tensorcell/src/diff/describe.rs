//! Short descriptions of constants and attributes.

use tensorcell_ir::{AttributeValue, Tensor, Weight, text};

/// The elements of a larger tensor are left out.
const SHOWN_ELEMENTS: usize = 6;

fn list<T>(items: &[T], describe: impl Fn(&T) -> String) -> String {
    format!("[{}]", Vec::from_iter(items.iter().map(describe)).join(", "))
}

fn tensor(tensor: &Tensor) -> String {
    if tensor.len() > SHOWN_ELEMENTS {
        return tensor.ty().to_string();
    }
    format!("{}{{{}}}", tensor.ty(), Vec::from_iter(text::print_elements(tensor)).join(", "))
}

pub(super) fn weight(weight: &Weight) -> String {
    match weight {
        Weight::Dense(dense) => tensor(dense),
        Weight::Sparse(sparse) => format!("sparse({})", sparse.ty()),
    }
}

pub(super) fn attribute(value: &AttributeValue) -> String {
    use AttributeValue as Value;
    let string = |bytes: &[u8]| format!("{:?}", String::from_utf8_lossy(bytes));
    match value {
        Value::Int(int) => int.to_string(),
        Value::Float(float) => format!("{float:?}"),
        Value::String(bytes) => string(bytes),
        Value::Tensor(dense) => tensor(dense),
        Value::Sparse(sparse) => format!("sparse({})", sparse.ty()),
        Value::Graph(_) => "graph".into(),
        Value::Type(ty) => ty.to_string(),
        Value::Ints(ints) => format!("{ints:?}"),
        Value::Floats(floats) => format!("{floats:?}"),
        Value::Strings(strings) => list(strings, |bytes| string(bytes)),
        Value::Tensors(tensors) => list(tensors, tensor),
        Value::Sparses(sparses) => list(sparses, |sparse| format!("sparse({})", sparse.ty())),
        Value::Graphs(graphs) => list(graphs, |_| "graph".into()),
        Value::Types(types) => list(types, ToString::to_string),
        Value::Ref(name, _) => format!("${name}"),
    }
}

/// At most `max_len` characters.
pub(super) fn truncated(text: &str, max_len: usize) -> String {
    if text.chars().nth(max_len).is_some() { format!("{text:.0$}…", max_len - 1) } else { text.into() }
}
