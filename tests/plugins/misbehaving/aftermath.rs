//! Passes that return at once, and leave the host a model that is expensive to check or to hold.

use tensorcell_sdk::{ElementType, Graph, Pass, Tensor, Value, import_opset, op};

pub fn passes() -> [Pass; 7] {
    [
        adding("vast-constant", |graph| zeros(graph, &[20_000, 20_000])),
        adding("vast-by-the-data", |graph| {
            let size = op("ReduceMax", [graph.inputs()[0]]).with("keepdims", 0).add() * 0.0 + 20_000.0;
            let size = op("Cast", [size]).with("to", i64::from(ElementType::I64.0)).add();
            op("ConstantOfShape", [size * graph.add_constant(&Tensor::i64(&[2], &[1, 1]))]).add()
        }),
        adding("vast-product", |graph| op("MatMul", [zeros(graph, &[2500, 2500]); 2]).add()),
        adding("vast-window", |graph| {
            op("MaxPool", [zeros(graph, &[1, 1, 1_000_000])]).with("kernel_shape", vec![500_000i64]).add()
        }),
        Pass::new("endless-rounds", |graph| {
            for found in graph.matches("Loop(_, ...)") {
                found.root().set_input(0, graph.add_constant(&Tensor::i64(&[], &[i64::MAX])));
            }
            Ok(())
        }),
        Pass::new("lengthen", |graph| {
            if graph.is_main() {
                graph.set_output(0, (0..100_000).fold(graph.outputs()[0], |value, _| -value));
            }
            Ok(())
        }),
        Pass::new("keep-a-list", |graph| {
            if graph.is_main() {
                import_opset("unknown", 1);
                let data = vec![1i64; 1 << 19];
                op("unknown.Keep", [graph.inputs()[0]]).with("data", data).add();
            }
            Ok(())
        }),
    ]
}

fn zeros(graph: Graph, shape: &[i64]) -> Value {
    op("ConstantOfShape", [graph.add_constant(&Tensor::i64(&[shape.len() as u64], shape))]).add()
}

/// A pass that adds the sum of many zeros to the output, which keeps the results.
fn adding(name: &'static str, zeros: fn(Graph) -> Value) -> Pass {
    Pass::new(name, move |graph| {
        if graph.is_main() {
            graph.set_output(0, graph.outputs()[0] + op("ReduceSum", [zeros(graph)]).with("keepdims", 0).add());
        }
        Ok(())
    })
}
