//! Passes on the types that ONNX lacks.

use tensorcell_ir::text;
use tensorcell_passes::Check;
use tensorcell_plugin::Plugin;
use tensorcell_sandbox::LoadOptions;

use crate::{load, parse, run};

fn typed() -> [Plugin; 1] {
    [load("tests/plugins/typed", &LoadOptions::default()).unwrap()]
}

#[test]
fn a_pass_reads_every_kind_of_type() {
    let mut module = parse(
        "graph (n: i64, r: ragged(f32[N,?,?,4], 2), s: selected_rows(f64[9,2]), a: array(f32[..]),
                c: channel(channel(tuple(bool, i32[-1]))), d: reader(f32[3])) -> (y) {
           y = ai.tensorcell.RaggedPool(r)
           z = ai.tensorcell.ChannelMake<type=type u8[2], capacity=3>() }",
    );
    let log = run(&mut module, &typed(), "log-types").unwrap().passes.remove(0).log;
    let expected = [
        "i64: Plain 7 0 pod",
        "ragged(f32[N,?,?,4], 2): Ragged 1 2 [-1, -1, -1, 4] tensor composite",
        "selected_rows(f64[9,2]): SelectedRows 11 0 [9, 2] tensor composite",
        "sequence(f32[..]): Array 0 0 composite (Tensor 1 0 tensor composite)",
        "channel(channel(tuple(bool, i32[?]))): Channel 0 0 composite (Channel 0 0 composite \
         (Tuple 0 0 composite (Plain 9 0 pod) (Tensor 6 0 [-1] tensor composite)))",
        "reader(f32[3]): Reader 0 0 composite (Tensor 1 0 [3] tensor composite)",
        "ragged(f32[N,?,4])",
        "u8[2]; i64; channel(u8[2])",
    ];
    assert_eq!(log, expected);
}

#[test]
fn effects_are_not_folded_merged_moved_or_dropped() {
    let source = "graph (r: reader(f32[2]), c: channel(f32[2])) -> (y) {
        k = f32[2]{1, 2}  yes = bool[]{true}
        _ = ai.tensorcell.ChannelSend(c, k)  _ = ai.tensorcell.ChannelSend(c, k)
        unused = ai.tensorcell.ReaderRead(r)
        b = If<then_branch=graph () -> (p) { _ = ai.tensorcell.ChannelReceive(c)  p = Neg(k) },
               else_branch=graph () -> (q) { q = Abs(k) }>(yes)
        y = ai.tensorcell.ReaderRead(r)
        one = ai.tensorcell.ChannelMake<type=type f32>()  two = ai.tensorcell.ChannelMake<type=type f32>()
        _ = ai.tensorcell.ChannelClose(two) }";
    let effects = |text: &str| Vec::from_iter(text.split("ai.tensorcell.").skip(1).map(|rest| rest[..9].to_owned()));
    let mut module = parse(source);
    run(&mut module, &[], "standard cpu").unwrap();
    assert_eq!(effects(&text::print(&module)), effects(source));
}

#[test]
fn an_edit_keeps_reads_in_their_order() {
    let source = "graph (x: f32[2], c: channel(f32[2])) -> (y, a) {
        y = Relu(x)  a = ai.tensorcell.ChannelReceive(c)  b = ai.tensorcell.ChannelReceive(c) }";
    let refusal = run(&mut parse(source), &typed(), "read-early").unwrap_err().to_string();
    assert!(refusal.contains("output \"y\""), "{refusal}");

    let mut module = parse(&source.replace("(y, a)", "(a, b)"));
    assert_eq!(run(&mut module, &typed(), "read-early").unwrap().passes[0].check, Check::Passed);
}
