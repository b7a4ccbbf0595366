#[path = "../../../../tests/plugins/cases.rs"]
mod cases;

use tensorcell_plugin::SamplerKind;
use tensorcell_sampling::Error;

use self::cases::{Case, try_each};
use crate::fixtures::*;

#[test]
fn each_case_ends_as_the_table_says() {
    let plugin = plugin("tests/plugins/misbehaving-samplers.wasm");
    let graph = stars(100, &[1.0; 3]);
    try_each(&["sampler"], |Case { name, limits, .. }| {
        let info = plugin.manifest().samplers.iter().find(|info| info.name == name).unwrap();
        let text = format!("{name}{}", if info.kind == SamplerKind::Neighbors { " fanout=2" } else { "" });
        let before = Draw::new(&sampler_of(&plugin, &graph, &text), 1..100).result().unwrap();
        let sampler = sampler_of(&plugin.with_limits(limits), &graph, &text);
        let Err(Error::Plugin(error)) = Draw::new(&sampler, 0..100).result() else { panic!("{name} was not stopped") };
        assert!(error.to_string().contains(&format!("sampler {name}")), "{error}");
        // A busy machine may take a short timeout for any batch.
        assert!(limits.timeout.is_some() || Draw::new(&sampler, 1..100).result().unwrap() == before, "{name}");
        (format!("{:?}", error.kind), error.to_string())
    });
}
