//! A custom operator with SIMD, and a pass that puts it in place of ONNX's `Gelu`.

#![allow(clippy::redundant_closure, reason = "a function with a target feature is no `FnMut`")]

mod gelu_kernel;

use tensorcell_sdk::{ElementType, Graph, Node, Operator, Pass, Plugin, Result, Rule, Value, import_opset, op};

tensorcell_sdk::export!(passes, operators:
    Plugin::new("gelu", "1.0.0")
        .operator(
            Operator::new("com.example.Gelu", rule, |kernel| kernel.map(|piece| gelu_kernel::gelu(piece)))
                .about("GELU of float32, with the tanh approximation")
                .pure()
                .fallback(fallback)
        )
        .pass(Pass::new("use-gelu", use_gelu).about("Replaces ONNX's approximate Gelu").operators(&["Gelu"]))
);

fn rule(rule: &Rule) -> Result {
    rule.require::<f32>(0)?;
    rule.like_input()
}

/// What a runtime without this plugin computes instead.
fn fallback(node: Node) -> Result<Vec<Value>> {
    let x = node.input(0).ok_or("it needs an input")?;
    let tanh = op("Tanh", [0.797_884_6 * (x + 0.044715 * x * x * x)]).add();
    Ok(vec![0.5 * x * (1.0 + tanh)])
}

fn use_gelu(graph: Graph) -> Result {
    for found in graph.matches("Gelu(x)") {
        let approximate = found.root().attribute::<String>("approximate");
        if approximate.as_deref() == Some("tanh") && found["x"].element_type() == ElementType::F32 {
            import_opset("com.example", 1);
            found.replace_with(op("com.example.Gelu", [found["x"]]).add());
        }
    }
    Ok(())
}
