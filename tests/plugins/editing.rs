//! Passes that use the Rust SDK's calls for interfaces, subgraphs, functions and other files.

use tensorcell_sdk::{
    Dim, ElementType, Graph, Parameter, ParameterType, Pass, Plugin, Result, Tensor, Type, description, function,
    load_arrays, load_model, log, metadata, op, set_description, set_metadata,
};

tensorcell_sdk::export!(
    Plugin::new("editing", "1.0.0")
        .pass(Pass::new("edit", edit).changes_results())
        .pass(Pass::new("list-references", list_references).visits_functions())
);

/// Turns `y = f(x)` into three rounds of `Leak(f(x))` on bytes, scaled by an array and followed by another model.
fn edit(graph: Graph) -> Result {
    if !graph.is_main() {
        return Ok(());
    }
    function("com.acme.Leak").with("slope", 0.5f32).define(|body| {
        let x = body.append_input("x", Type::tensor(ElementType::UNKNOWN, None));
        vec![op("LeakyRelu", [x]).reference("alpha", Parameter::new("slope", ParameterType::FLOAT)).add() + 1.]
    });
    let old = graph.inputs()[0];
    let scalar = |element_type| Type::tensor(element_type, Some(&[]));
    let body = Graph::build(|body| {
        body.append_input("round", scalar(ElementType::I64));
        let running = body.append_input("running", scalar(ElementType::BOOL));
        vec![running, op("com.acme.Leak", graph.copy([body.append_input("state", old.ty())])).add()]
    });
    let rounds = graph.add_constant(&Tensor::i64(&[], &[3]));
    let last = op("Loop", [Some(rounds), None, Some(old)]).subgraph("body", body).add();
    let results = load_model("other.onnx")?.copy([last]);
    graph.set_outputs(&[]);
    graph.add_output("z", results[0]);
    results[0].declare(ElementType::F32, Some(&[Dim::Unknown, Dim::Fixed(3)]));
    last.insert_after(last * graph.add_array(&load_arrays("scale.npz")?[0].1));

    let bytes = graph.replace_input(old, Type::tensor(ElementType::U8, old.shape().as_deref()));
    old.replace_with(op("Cast", [bytes]).with("to", 1i64).add());
    graph.set_inputs(&[bytes]);
    graph.add_output("echo", bytes);
    bytes.set_description(&format!("{} {:?}", description(), metadata()));
    last.producer().ok_or("no node")?.set_name("rounds");
    set_description("edited");
    set_metadata("author", None);
    set_metadata("editor", "plugin");
    Ok(())
}

fn list_references(graph: Graph) -> Result {
    for (name, parameter) in graph.nodes().into_iter().flat_map(|node| node.references()) {
        log!("{}: {name} is {}", graph.function_name().ok_or("it is in no function")?, parameter.name);
    }
    Ok(())
}
