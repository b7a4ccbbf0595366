//! Each case is a graph, and the same graph with one piece of its text exchanged, as a pass might have left it.

use tensorcell_ir::{Tensor, text};

use super::samples::{InputGenerator, Recipe};
use super::*;

fn parse(source: &str) -> Module {
    text::parse(source).unwrap_or_else(|error| panic!("{error} in {source}"))
}

fn verdict(checking: &Checking, source: &str, old: &str, new: &str) -> Result<Check, String> {
    assert!(source.contains(old), "{old}");
    checking.check(&parse(source), &parse(&source.replace(old, new)), None, &Arc::new(RelativeMeter::unlimited()))
}

#[track_caller]
fn accepts(source: &str, old: &str, new: &str) {
    assert_eq!(verdict(&Checking::default(), source, old, new), Ok(Check::Passed));
}

/// The graph itself must pass, so that only the change can cause the refusal.
#[track_caller]
fn refuses(source: &str, old: &str, new: &str) {
    accepts(source, old, old);
    let verdict = verdict(&Checking::default(), source, old, new);
    assert!(verdict.is_err(), "{verdict:?}");
}

/// Why the change cannot be checked.
#[track_caller]
fn obstacle(source: &str, old: &str, new: &str) -> String {
    match verdict(&Checking::default(), source, old, new) {
        Ok(Check::Impossible(reason)) => reason.to_string(),
        verdict => panic!("{verdict:?}"),
    }
}

fn first_sample(source: &str, series: usize) -> Vec<(Vec<usize>, Vec<f64>)> {
    let mut module = parse(source);
    module.infer(tensorcell_ops::Registry::standard());
    let model = Prepared::new(module, &Operators::default(), &Arc::new(RelativeMeter::unlimited()));
    let inputs = InputGenerator::new(&model).sample(Recipe::series()[series][0]).unwrap().inputs;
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
fn masks_are_full_in_one_sample_and_padded_in_another() {
    let source = "graph (x: f32[B,L], keep: i64[B,L], n: i64[B]) -> (y, z) {
        on = Cast<to=9>(keep)  zero = f32[]{0}  y = Where(on, x, zero)  five = i64[]{5}  z = Less(five, n) }";
    let sample = first_sample(source, 1);
    assert_eq!(sample[1].1, [[1., 1., 1., 1., 1., 0., 0.], [1., 1., 1., 0., 0., 0., 0.]].concat());
    assert_eq!(first_sample(source, 0)[1].1, [1.; 11]);
    refuses(source, "Where(on, x, zero)", "Identity(x)");
    refuses(&source.replace("B", "1"), "Where(on, x, zero)", "Identity(x)");
    let two = "graph (a_mask: bool[N,S], b_mask: bool[N,S]) -> (y, z) { y = Not(a_mask)  z = Not(b_mask) }";
    refuses(two, "Not(b_mask)", "Not(a_mask)");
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
fn a_dynamic_dimension_may_not_be_fixed_or_confused() {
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
    let beside = "graph (x: f32[N,50], h: f16[4]) -> (y, z) { k = f32[]{1}  y = Mul(x, k)  z = Neg(h) }";
    refuses(beside, "{1}", "{1.002}");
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
fn nodes_after_one_that_refuses_every_sample_are_checked() {
    let source = "graph (x: f32[N]) -> (y) { s = i64[2]{5, 13}  r = Reshape(x, s)  y = Relu(r) }";
    refuses(source, "Relu", "Abs");
}

#[test]
fn given_inputs_serve_where_no_sample_does() {
    let source = "graph (x: f32[N]) -> (y) { s = i64[2]{5, 13}  y = Reshape(x, s) }";
    assert!(obstacle(source, "5, 13", "13, 5").contains("Reshape"));
    let given =
        |count| Checking { inputs: vec![("x".into(), Tensor::vector(vec![-1f32; count]))], ..Checking::default() };
    assert_eq!(verdict(&given(65), source, "5, 13", "5, -1"), Ok(Check::Passed));
    assert!(verdict(&given(65), source, "5, 13", "13, 5").is_err());
    let unsuitable = verdict(&given(64), source, "5, 13", "5, -1");
    assert!(
        matches!(&unsuitable, Ok(Check::Impossible(why)) if why.to_string().contains("given inputs")),
        "{unsuitable:?}"
    );
}

#[test]
fn a_node_past_the_memory_budget_is_not_run_and_hides_nothing() {
    let source = "graph (x: f32[1]) -> (y, z) {
        s = i64[2]{100000, 100000}  e = Expand(x, s)  y = ReduceSum(e)  z = Relu(x) }";
    assert!(obstacle(source, "100000}", "100001}").contains("2 GiB"));
    refuses(source, "Relu", "Abs");
}

#[test]
fn any_axis_may_be_broadcast() {
    let source = "graph (x: f32[A,4], z: f32[B,4]) -> (y) { s = Shape(z)  y = Expand(x, s) }";
    refuses(source, "Expand(x, s)", "Identity(x)");
    accepts(&source.replace("[B,", "[A,"), "Expand(x, s)", "Identity(x)");
    refuses(&source.replace("[A,", "[?,").replace("[B,", "[?,"), "Expand(x, s)", "Identity(x)");
    let last = "graph (x: f32[2,A], z: f32[2,B]) -> (y) { t = Add(x, z)  s = Shape(t)  y = ConstantOfShape(s) }";
    refuses(last, "Shape(t)", "Shape(x)");
    refuses("graph (x: f32[N,1,4]) -> (y) { a = i64[1]{1}  y = Squeeze(x, a) }", "(x, a)", "(x)");
}

#[test]
fn values_reach_beyond_the_constants_of_changed_nodes() {
    for bound in ["6", "300", "1e6"] {
        let source = format!(
            "graph (x: f32[N,4]) -> (y) {{ t = Tanh(x)  w = f32[4,2]{{1, 2, 3, 4, 5, 6, 7, 8}}  k = f32[]{{0.01}}
               u = Mul(t, k)  m = MatMul(u, w)  a = f32[]{{0}}  b = f32[]{{{bound}}}  c = Clip(m, a, b)  y = Neg(c) }}"
        );
        refuses(&source, "Clip(m, a, b)", "Relu(m)");
        accepts(&source, "c = Clip(m, a, b)", "r = Relu(m)  c = Min(r, b)");
    }
    refuses("graph (x: f32[]) -> (y) { b = f32[]{-50}  y = Max(x, b) }", "Max(x, b)", "Identity(x)");
    refuses("graph (x: i64[N,4]) -> (y) { b = i64[]{1000}  y = Min(x, b) }", "Min(x, b)", "Identity(x)");
    refuses("graph (x: f32[N,4]) -> (y) { b = f32[]{0.5}  y = Less(x, b) }", "Less", "LessOrEqual");
    let norm = "graph (x: f32[N,8]) -> (y) { g = f32[1]{1}  y = LayerNormalization<epsilon=1e-5>(x, g) }";
    refuses(norm, "1e-5", "1e-12");
}

#[test]
fn inputs_of_one_kind_differ_and_bytes_fill_their_range() {
    refuses("graph (a: bool[], b: bool[]) -> (y) { y = And(a, b) }", "And", "Or");
    refuses("graph (a: i64[N], b: i64[N]) -> (y) { y = Less(a, b) }", "(a, b) }", "(b, a) }");
    refuses("graph (x: u8[3,8]) -> (y) { w = Cast<to=6>(x)  y = Cast<to=1>(w) }", "to=6", "to=3");
    refuses("graph (x: i64[N,4]) -> (y) { b = Cast<to=3>(x)  y = Cast<to=7>(b) }", "to=3", "to=7");
}

#[test]
fn sizes_reach_beyond_the_constants_of_changed_nodes() {
    let cut = "graph (x: f32[N,S]) -> (y) { a = i64[1]{0}  b = i64[1]{20}  c = i64[1]{1}  y = Slice(x, a, b, c) }";
    refuses(cut, "Slice(x, a, b, c)", "Identity(x)");
    let chosen = "graph (x: f32[N,4]) -> (y) {
        n = Shape<end=1>(x)  k = i64[1]{100}  c = Greater(n, k)  t = Tanh(x)  y = Where(c, t, x) }";
    refuses(chosen, "Greater", "GreaterOrEqual");
    refuses(chosen, "Tanh", "Sigmoid");
    refuses("graph (x: f32[S,S]) -> (y) { k = i64[]{-128}  y = Trilu(x, k) }", "Trilu(x, k)", "Identity(x)");
}

#[test]
fn overflow_signs_and_zeros_are_tried() {
    let naive = "e = Exp(x)  a = i64[1]{1}  s = ReduceSum(e, a)  y = Div(e, s)";
    refuses("graph (x: f32[N,8]) -> (y) { y = Softmax(x) }", "y = Softmax(x)", naive);
    refuses("graph (x: f32[1,2,9,9]) -> (y) { r = Relu(x)  y = GlobalMaxPool(r) }", "Relu", "Identity");
    let unit = "graph (x: f32[N,8]) -> (y) { n = ReduceL2(x)  k = f32[]{1e-12}  m = Max(n, k)  y = Div(x, m) }";
    refuses(unit, "Max(n, k)", "Identity(n)");
    let guarded = "graph (x: f32[N,8]) -> (y) { r = Sqrt(x)  c = IsNaN(r)  z = f32[]{0}  y = Where(c, z, r) }";
    refuses(guarded, "Where(c, z, r)", "Identity(r)");
}

#[test]
fn a_pass_may_rely_on_a_counter_and_on_the_sizes_in_a_branch() {
    let counted = "graph (n: i64[]) -> (y) {
        y = Loop<body=graph (i: i64[], go: bool[]) -> (more, b) { more = Identity(go)  b = Abs(i) }>(n, _) }";
    accepts(counted, "Abs", "Identity");
    refuses(counted, "Abs", "Neg");
    let single = "graph (x: f32[N,4]) -> (y) { n = Shape<end=1>(x)  k = i64[1]{1}  c = Equal(n, k)
        y = If<then_branch=graph () -> (p) { p = ReduceMean<axes=[0]>(x) }, else_branch=graph () -> (q) { q = Neg(x) }>(c) }";
    accepts(&format!("opset 17 {single}"), "ReduceMean<axes=[0]>", "Identity");
    refuses(&format!("opset 17 {single}"), "ReduceMean<axes=[0]>", "Abs");
}

#[test]
fn a_change_that_cannot_be_checked_hides_no_mistake_before_or_after_it() {
    let source = "opset 17, acme 1 graph (x: f32[N,4]) -> (y) {
        e = Elu(x)  t = Tanh(e)  v = acme.Secret<level=1>(t)  n = Neg(v)  y = Sigmoid(n) }";
    let wrongly = |old: &str, new: &str| {
        let after = parse(&source.replace("level=1", "level=2").replace(old, new));
        Checking::default().check(&parse(source), &after, None, &Arc::new(RelativeMeter::unlimited())).is_err()
    };
    assert!(wrongly("Elu", "Relu") && wrongly("Sigmoid", "Tanh") && !wrongly("Elu", "Elu"));
}

#[test]
fn a_pass_may_rely_on_the_nodes_before_and_after_its_change() {
    accepts("graph (x: f32[N,4]) -> (y) { s = Sigmoid(x)  t = Transpose(s)  y = Relu(t) }", "Relu", "Identity");
    let bounded = "graph (x: f32[N,4]) -> (y) { a = f32[]{-30}  b = f32[]{30}  c = Clip(x, a, b)  y = Tanh(c) }";
    accepts(bounded, "Clip(x, a, b)", "Identity(x)");
    let shared = "graph (x: f32[N,4]) -> (y, z) { w = f32[4,2]{1, 2, 3, 4, 5, 6, 7, 8}
        m = MatMul(x, w)  y = Relu(m)  z = Neg(m) }";
    accepts(shared, "z = Neg(m)", "v = Neg(w)  z = MatMul(x, v)");
}

#[test]
fn samples_that_the_original_makes_non_finite_are_skipped() {
    accepts("graph (x: f32[N,4]) -> (y) { l = Log(x)  y = Exp(l) }", "Exp(l)", "Identity(x)");
    refuses("graph (x: f32[N,4]) -> (y) { l = Log(x)  y = Exp(l) }", "Exp(l)", "Sqrt(x)");
    let softplus = "graph (x: f32[N,4]) -> (y) { one = f32[]{1}  e = Exp(x)  s = Add(e, one)  y = Log(s) }";
    accepts(softplus, "Log(s)", "Softplus(x)");
}

#[test]
fn subgraphs_that_no_sample_reaches_are_checked() {
    let source = "graph (x: f32[N,4], rate: i64[]) -> (y) { k = i64[]{16000}  c = Equal(rate, k)
        y = If<then_branch=graph () -> (p) { p = Relu(x) }, else_branch=graph () -> (q) { q = Neg(x) }>(c) }";
    refuses(source, "Relu", "Identity");
    accepts(source, "p = Relu(x)", "r = Relu(x)  p = Abs(r)");
    refuses(source, "16000", "8000");
    let idle = "graph (x: f32[N,4], n: i64[]) -> (y) { k = i64[]{100}  rounds = Sub(n, k)
        y = Loop<body=graph (i: i64[], go: bool[], a: f32[N,4]) -> (more, b) { more = Identity(go)  b = Relu(a) }>(rounds, _, x) }";
    refuses(idle, "Relu", "Abs");
    accepts(idle, "b = Relu(a)", "r = Relu(a)  b = Relu(r)");
}

#[test]
fn nodes_after_an_empty_selection_are_checked() {
    let source = "graph (x: f32[20]) -> (y) { k = f32[]{100}  c = Greater(x, k)  p = Compress(x, c)  y = Relu(p) }";
    refuses(source, "Relu", "Neg");
    accepts(source, "y = Relu(p)", "r = Relu(p)  y = Abs(r)");
}

#[test]
fn an_unknown_operator_hides_no_mistake_around_it() {
    let source = "opset 17, acme 1 graph (x: f32[N,4]) -> (y) { w = f32[2,3,1,1]{1, 2, 3, 4, 5, 6}
        a = Relu(x)  s = acme.Secret<level=1>(a)  c = Conv(s, w)  y = Abs(c) }";
    refuses(source, "Relu", "Abs");
    refuses(source, "Abs", "Relu");
    refuses(source, "5, 6", "5, 7");
    accepts(source, "a = Relu(x)", "b = Relu(x)  a = Abs(b)");
    accepts(source, "c = Conv(s, w)", "v = Neg(w)  c = Conv(s, v)");
    assert!(obstacle(source, "level=1", "level=2").contains("acme.Secret"));
    assert!(obstacle(source, "acme.Secret<level=1>", "Identity").contains("acme.Secret"));
    assert!(obstacle(source, "Abs", "acme.Abs").contains("acme.Abs"));
    assert!(obstacle(source, "y = Abs(c)", "y = Abs(c)  unread = acme.Print(c)").contains("acme.Print"));
}

#[test]
fn inputs_of_any_type_get_samples() {
    refuses("graph (x: f32[..]) -> (y) { y = Relu(x) }", "Relu", "Abs");
    refuses("graph (x: string[N]) -> (y) { y = Concat<axis=0>(x, x) }", "(x, x)", "(x)");
    refuses("graph (x: array(f32[3])) -> (y) { i = i64[]{0}  y = SequenceAt(x, i) }", "{0}", "{1}");
}

#[test]
fn a_difference_names_its_first_value_and_its_largest_error() {
    let source = "graph (x: f32[N,4]) -> (y) { k = f32[]{1}  t = Add(x, k)  u = Neg(t)  y = Exp(u) }";
    let message = verdict(&Checking::default(), source, "{1}", "{1.5}").unwrap_err();
    assert!(message.starts_with(r#"value "t", from a node of Add, has a largest error of 0.5"#), "{message}");
    assert!(message.ends_with(r#"reaches output "y""#), "{message}");
}

#[test]
fn an_approximation_is_held_to_its_tolerance() {
    let source = "opset 20 graph (x: f32[N,64]) -> (y) { y = Gelu(x) }";
    let within = |new: &str, tolerance| {
        let after = parse(&source.replace("y = Gelu(x)", new));
        Checking::default().check(&parse(source), &after, tolerance, &Arc::new(RelativeMeter::unlimited()))
    };
    let sigmoid = "k = f32[]{1.702}  t = Mul(x, k)  s = Sigmoid(t)  y = Mul(x, s)";
    assert!(within(sigmoid, None).is_err());
    assert_eq!(within(sigmoid, Some(2e-2)), Ok(Check::Passed));
    assert!(within("y = Relu(x)", Some(2e-2)).is_err());
}

#[test]
fn a_model_that_amplifies_rounding_raises_no_false_alarm_and_hides_no_fault() {
    let source = "graph (x: f32[N,64]) -> (y) { three = f32[]{3}  gain = f32[]{1e5}
        t = Div(x, three)  u = Mul(t, gain)  y = Sin(u) }";
    accepts(source, "t = Div(x, three)", "third = f32[]{0.33333334}  t = Mul(x, third)");
    refuses(source, "t = Div(x, three)", "third = f32[]{0.333}  t = Mul(x, third)");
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
fn a_change_that_would_wait_for_ever_is_not_checked() {
    let source =
        "graph () -> (y) { c = ai.tensorcell.ChannelMake<type=type f32>()  y = ai.tensorcell.ChannelReceive(c) }";
    assert!(obstacle(source, "type f32", "type f64").contains("waiting"));
}

#[test]
fn a_nan_that_the_model_discards_hides_no_fault() {
    let guarded = "graph (x: f32[N,64]) -> (y) {
        zero = f32[]{0}  on = Greater(x, zero)  log = Log(x)  fill = f32[]{-20}  y = Where(on, log, fill) }";
    refuses(guarded, "-20", "7");
    refuses(&guarded.replace("Log(x)", "Sqrt(x)  n = Neg(x)").replace("log, fill", "log, n"), "Neg", "Identity");
    accepts(guarded, "y = Where(on, log, fill)", "off = Not(on)  y = Where(off, fill, log)");
}

#[test]
fn the_noise_in_a_mask_hides_no_fault() {
    let source = "graph (x: f32[N,4]) -> (y) { low = f32[]{-6}  high = f32[]{6}  c = Clip(x, low, high)
        mask = f32[4]{0, 0, 0, -1e9}  w = Add(c, mask)  y = Softmax(w) }";
    refuses(source, "Add(c, mask)", "Add(x, mask)");
}

#[test]
fn bounds_by_channel_are_reached() {
    let bounds = ["255"; 17].join(", ");
    let source = format!("graph (x: f32[N,17]) -> (y) {{ c = f32[17]{{{bounds}}}  m = Min(x, c)  y = Relu(m) }}");
    refuses(&source, "Relu(m)", "Relu(x)");
}

#[test]
fn the_sizes_at_which_new_nodes_cut_or_divide_are_tried() {
    let cut = "s = i64[1]{0}  e = i64[1]{64}  a = i64[1]{1}  t = Slice(x, s, e, a)  y = Relu(t)";
    refuses("graph (x: f32[N,S]) -> (y) { y = Relu(x) }", "y = Relu(x)", cut);
    let blocks = "graph (x: f32[N,S]) -> (y) { s = Shape(x)  c = i64[]{64}  y = Div(s, c) }";
    refuses(blocks, "Div(s, c)", "Sub(s, s)");
}

#[test]
fn the_ids_that_changed_nodes_compare_with_are_tried() {
    let source = "graph (ids: i64[N,S]) -> (y) { rows = i64[1]{3000}  table = ConstantOfShape(rows)
        g = Gather(table, ids)  id = i64[]{103}  e = Equal(ids, id)  one = f32[]{1}  y = Where(e, one, g) }";
    refuses(source, "Where(e, one, g)", "Identity(g)");
}

#[test]
fn terms_that_cancel_in_a_batch_normalisation_are_no_fault() {
    let source = "graph (x: f32[N,2]) -> (y) { one = f32[2]{1, 1}  y = BatchNormalization(x, one, one, one, one) }";
    let fused = "k = f32[]{0.999995}  m = Mul(x, k)  b = f32[]{4.9999626e-6}  y = Add(m, b)";
    accepts(source, "y = BatchNormalization(x, one, one, one, one)", fused);
    refuses(source, "y = BatchNormalization(x, one, one, one, one)", &fused.replace("e-6", "e-3"));
}
