//! Each case is a graph, and the same graph with one piece of its text exchanged, as a pass might have left it.

use tensorcell_ir::text;

use super::*;

fn parse(source: &str) -> Module {
    text::parse(source).unwrap_or_else(|error| panic!("{error} in {source}"))
}

fn verdict(checking: &Checking, source: &str, old: &str, new: &str) -> Result<Check, String> {
    assert!(source.contains(old), "{old}");
    checking.check(&parse(source), &parse(&source.replace(old, new)), &mut Allowance::default(), &Cancel::default())
}

#[track_caller]
fn accepts(source: &str, old: &str, new: &str) {
    assert_eq!(verdict(&Checking::default(), source, old, new), Ok(Check::Passed));
}

/// The graph itself must pass, so that the refusal is owed to the change.
#[track_caller]
fn refuses(source: &str, old: &str, new: &str) {
    accepts(source, old, old);
    let verdict = verdict(&Checking::default(), source, old, new);
    assert!(verdict.is_err(), "{verdict:?}");
}

fn first_sample(source: &str, series: usize) -> Vec<(Vec<usize>, Vec<f64>)> {
    let mut module = parse(source);
    module.infer(tensorcell_ops::Registry::standard());
    let inputs = Sampler::new(&module).inputs(&Recipe::series()[series][0], 0).unwrap();
    inputs.iter().map(|(_, tensor)| (tensor.shape().to_vec(), tensor.to_f64s().unwrap())).collect()
}

#[test]
fn ids_cover_the_smallest_table_that_they_index() {
    let source = "graph (ids: i32[B,500]) -> (y, z) {
        big = i64[2]{900, 4}  a = ConstantOfShape(big)  small = i64[2]{4, 300}  b = ConstantOfShape(small)
        wide = Cast<to=7>(ids)  y = Gather(a, wide)  z = Gather<axis=-1>(b, ids) }";
    let largest = first_sample(source, 0)[0].1.iter().fold(0f64, |most, &id| most.max(id));
    assert!((280. ..300.).contains(&largest), "{largest}");
    let lookup = "graph (ids: i64[B,L]) -> (y) { t = f32[4]{1, 2, 3, 4}  y = Gather(t, ids) }";
    refuses(lookup, "3, 4}", "3, 5}");
}

#[test]
fn masks_and_lengths_pad_all_rows_but_the_first() {
    let source = "graph (x: f32[B,L], keep: i64[B,L], n: i64[B]) -> (y, z) {
        on = Cast<to=9>(keep)  zero = f32[]{0}  y = Where(on, x, zero)  five = i64[]{5}  z = Less(five, n) }";
    let sample = first_sample(source, 1);
    assert_eq!(sample[1].1, [[1.; 7], [1., 1., 1., 1., 1., 1., 0.]].concat());
    assert_eq!(sample[2].1, [7., 6.]);
    refuses(source, "Where(on, x, zero)", "Identity(x)");
}

#[test]
fn a_mask_covers_the_past_and_the_present() {
    let source = "graph (x: f32[B,L,2], past: f32[B,P,2], mask: f32[B,T]) -> (y) {
        all = Concat<axis=1>(past, x)  last = i64[1]{2}  m = Unsqueeze(mask, last)  y = Mul(all, m) }";
    let shapes = Vec::from_iter(first_sample(source, 1).into_iter().map(|(shape, _)| shape));
    assert_eq!(shapes, [vec![2, 7, 2], vec![2, 3, 2], vec![2, 10]]);
    refuses(source, "(past, x)", "(x, past)");
}

#[test]
fn other_sizes_and_signs_are_tried() {
    let pooled = "graph (x: f32[N,1,L]) -> (y) { y = MaxPool<kernel_shape=[400], strides=[320]>(x) }";
    refuses(pooled, "MaxPool", "AveragePool");
    refuses("graph (a: f32[N,M], b: f32[K,J]) -> (y) { y = MatMul(a, b) }", "(a, b) }", "(b, a) }");
    refuses("graph (x: f32[N,9]) -> (y) { r = Sqrt(x)  y = ReduceSum(r) }", "Sqrt", "Abs");
}

#[test]
fn a_free_size_may_not_be_fixed_or_confused() {
    let source = "graph (x: f32[N,H,W]) -> (y) { s = Shape(x)  i = i64[]{1}  y = Gather(s, i) }";
    refuses(source, "{1}", "{2}");
    refuses(source, "Gather(s, i)", "Constant<value_int=11>()");
}

#[test]
fn quantisation_turns_no_rounding_into_a_refusal_and_hides_no_fault() {
    let source = "graph (x: f32[N,20000]) -> (y) {
        k = f32[]{0.5}  t = Add(x, k)  q, s, z = DynamicQuantizeLinear(t)  y = DequantizeLinear(q, s, z) }";
    // As large a change as reordered sums make. It moves some elements over a step, which is 40 times the tolerance.
    accepts(source, "0.5}", "0.50002}");
    refuses(source, "0.5}", "0.502}");
    refuses(source, "DequantizeLinear(q, s, z)", "Identity(t)");
    let floor = "graph (x: f32[N,20000]) -> (y) { k = f32[]{0.5}  t = Add(x, k)  y = Cast<to=7>(t) }";
    accepts(floor, "0.5}", "0.5002}");
    refuses(floor, "0.5}", "0.51}");
}

#[test]
fn both_branches_are_checked_in_the_same_way() {
    let source = "graph (x: f32[N,20000], c: bool[]) -> (y) { k = f32[]{0.5}
        y = If<then_branch=graph () -> (a) { t = Add(x, k)  a = Floor(t) },
               else_branch=graph () -> (b) { b = RandomUniformLike(x) }>(c) }";
    accepts(source, "0.5}", "0.5002}");
    refuses(source, "Floor", "Ceil");
    refuses(source, "Uniform", "Normal");
}

#[test]
fn rounding_in_shape_arithmetic_counts() {
    let source = "graph (x: f32[N,4]) -> (y) {
        s = Shape<start=1>(x)  f = Cast<to=1>(s)  k = f32[]{0.5}  half = Mul(f, k)  y = Floor(half) }";
    refuses(source, "0.5}", "0.49999}");
}

#[test]
fn random_operators_keep_their_independence() {
    let source = "graph (x: f32[N,8]) -> (y) { a = RandomNormalLike(x)  b = RandomNormalLike(x)  y = Add(a, b) }";
    accepts(source, "Add(a, b)", "Add(b, a)");
    refuses(source, "Add(a, b)", "Add(a, a)");
    refuses(source, "b = RandomNormalLike", "b = RandomNormalLike<scale=1.01>");
    accepts("graph (x: f32[N]) -> (y) { y = Dropout(x) }", "Dropout", "Identity");
}

#[test]
fn half_precision_widens_the_tolerance_only_if_the_model_had_it() {
    let source = "graph (x: f32[N,50]) -> (y) { h = Cast<to=10>(x)  y = Cast<to=1>(h) }";
    accepts(source, "to=10", "to=1");
    refuses(&source.replace("to=10", "to=11"), "to=11", "to=10");
}

#[test]
fn the_interface_must_stay() {
    let source = "graph (x: f32[N], unused: f32[1]) -> (y) { y = Relu(x) }";
    refuses(source, ", unused: f32[1]", "");
    refuses(source, "f32[1]", "f32[1], more: f32[1]");
    refuses(source, "x: f32[N]", "x: f32[11]");
    refuses(source, "(y)", "(y, x)");
}

#[test]
fn given_inputs_serve_where_no_sample_does() {
    let source = "graph (x: f32[N]) -> (y) { s = i64[2]{5, 13}  r = Reshape(x, s)  y = Relu(r) }";
    let guessed = verdict(&Checking::default(), source, "Relu", "Abs");
    assert!(matches!(&guessed, Ok(Check::Impossible(reason)) if reason.contains("--inputs")), "{guessed:?}");
    let given = Checking {
        standard: false,
        inputs: vec![("x".into(), Tensor::vector(vec![-1f32; 65]))],
        ..Checking::default()
    };
    assert_eq!(verdict(&given, source, "Relu", "Relu"), Ok(Check::Passed));
    assert!(verdict(&given, source, "Relu", "Abs").is_err());
}

#[test]
fn a_model_past_the_memory_budget_is_not_run() {
    let source = "graph (x: f32[1]) -> (y) { s = i64[2]{100000, 100000}  e = Expand(x, s)  y = ReduceSum(e) }";
    let verdict = verdict(&Checking::default(), source, "ReduceSum", "ReduceMax");
    assert!(matches!(&verdict, Ok(Check::Impossible(reason)) if reason.contains("2 GiB")), "{verdict:?}");
}

#[test]
fn ragged_tensors_rows_and_tuples_are_sampled_and_compared() {
    let source = "graph (r: ragged(f32[B,?,2]), w: f32[B,1,2], t: tuple(i64, selected_rows(f32[9,2]))) -> (y, z) {
        s = Mul(r, w)  y = Relu(s)  rows = ai.tensorcell.TupleGet<index=1>(t)  z = ai.tensorcell.SelectedRowsMerge(rows) }";
    accepts(source, "Mul(r, w)", "Mul(w, r)");
    refuses(source, "Relu", "Abs");
    refuses(source, "ai.tensorcell.SelectedRowsMerge", "Identity");
}

#[test]
fn what_a_model_sends_is_compared_in_order() {
    let sends = "_ = ai.tensorcell.ChannelSend(out, a)  _ = ai.tensorcell.ChannelSend(out, b)";
    let source = format!(
        "graph (in: channel(f32[?]), out: channel(f32[?])) -> (done) {{
          first, ok = ai.tensorcell.ChannelReceive(in)
          _ = Loop<body=graph (i: i64, go: bool, a: f32[?]) -> (more, next) {{
            b = Neg(a)  {sends}  next, more = ai.tensorcell.ChannelReceive(in) }}>(_, ok, first)
          done = ai.tensorcell.ChannelClose(out) }}"
    );
    refuses(&source, "Neg", "Abs");
    refuses(&source, sends, "_ = ai.tensorcell.ChannelSend(out, a)");
    refuses(&source, sends, "_ = ai.tensorcell.ChannelSend(out, b)  _ = ai.tensorcell.ChannelSend(out, a)");
    refuses(&source, "ai.tensorcell.ChannelClose", "Identity");
}

#[test]
fn a_model_that_would_wait_for_ever_is_not_checked() {
    let source =
        "graph () -> (y) { c = ai.tensorcell.ChannelMake<type=type f32>()  y = ai.tensorcell.ChannelReceive(c) }";
    let verdict = verdict(&Checking::default(), source, "y", "y");
    assert!(matches!(&verdict, Ok(Check::Impossible(why)) if why.contains("waiting")), "{verdict:?}");
}
