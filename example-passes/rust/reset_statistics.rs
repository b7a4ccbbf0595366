//! Reads an MXNet model's variables, and adds both kinds: arguments and auxiliary states.

use tensorcell_sdk::{Graph, Pass, Plugin, Result, Tensor, log};

tensorcell_sdk::export!(
    Plugin::new("reset-statistics", "1.0.0").pass(
        Pass::new("reset-statistics", reset)
            .about("Gives each BatchNorm of an MXNet model the parameters and statistics of an untrained one")
            .operators(&["mxnet.BatchNorm"])
            .changes_results()
    )
);

fn reset(graph: Graph) -> Result {
    for found in graph.matches("mxnet.BatchNorm(...)") {
        let node = found.root();
        for (index, suffix, start) in [(1, "gamma", 1.0), (2, "beta", 0.0), (3, "mean", 0.0), (4, "var", 1.0)] {
            let old = node.input(index).ok_or("an input is missing")?;
            let length = old.fixed_shape().ok_or("the model has no parameters")?.iter().product::<i64>();
            let data = Tensor::f32(&[length as u64], &vec![start; length as usize]);
            let name = format!("{}_new_{suffix}", node.name());
            let new = if old.is_auxiliary() {
                log!("{} is an auxiliary state", old.name());
                graph.add_auxiliary(&name, &data)
            } else {
                let rate = old.variable_options().into_iter().find(|(key, _)| key == "__lr_mult__");
                log!("{} is an argument, with __lr_mult__ {}", old.name(), rate.map_or("1".into(), |(_, rate)| rate));
                graph.add_parameter(&name, &data)
            };
            node.set_input(index, new);
        }
    }
    Ok(())
}
