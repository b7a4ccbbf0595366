use crate::fixtures::*;

#[test]
fn takes_the_heaviest_edges() {
    let plugin = plugin("example-passes/top-p.wasm");
    let graph = stars(2, &[1.0, 0.0, 6.0, 3.0]);
    let with = |text: &str| Draw::new(&sampler_of(&plugin, &graph, &format!("top-p {text}")), [1, 5]);
    assert_eq!(with("fanout=-1 weight=w top_p=0.5").edges(), [6]);
    assert_eq!(with("fanout=-1 weight=w top_p=0.7").edges(), [6, 7]);
    assert_eq!(with("fanout=-1 weight=w top_p=1").edges(), [6, 7, 4]);
    assert_eq!(with("fanout=2 weight=w top_p=1").edges(), [6, 7]);
    with("fanout=2").fails_with("it needs weights");
    with("fanout=2 weight=w top_p=0").fails_with("option `top_p` must be");
}
