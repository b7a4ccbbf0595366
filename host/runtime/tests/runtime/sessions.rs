use tensorcell_ir::Tensor;
use tensorcell_runtime::Error;

use crate::{floats, open};

fn counting(shape: &[usize]) -> Tensor {
    Tensor::new(shape, (0..shape.iter().product()).map(|index: usize| index as f32).collect()).unwrap()
}

#[test]
fn shape_arithmetic_is_precomputed_by_the_plan() {
    let session = open(
        "graph (x: f32[N,2,3]) -> (y) {
            first = i64[1]{0}  rest = i64[1]{-1}
            s = Shape(x)  n = Gather(s, first)  t = Concat<axis=0>(n, rest)  r = Reshape(x, t)  y = Neg(r)
        }",
    )
    .unwrap();
    for batch in (1..40).chain([1, 2]) {
        let x = counting(&[batch, 2, 3]);
        let (mut results, ran) = crate::run_observed(&session, [("x", x.clone())]);
        let y = results.remove(0);
        assert_eq!((y.shape(), &ran[..]), (&[batch, 6][..], &["Neg".to_string()][..]));
        assert_eq!(floats(&y), floats(&x).iter().map(|x| -x).collect::<Vec<_>>());
    }
}

#[test]
fn outputs_may_be_inputs_constants_and_views_of_each_other() {
    let session = open(
        "graph (x: f32[2,2]) -> (x, w, a, b, c) {
            w = f32[]{7}  flat = i64[1]{4}  a = Add(x, w)  b = Reshape(a, flat)  c = Reshape(x, flat)
        }",
    )
    .unwrap();
    let results = session.run([("x", counting(&[2, 2]))]).unwrap();
    let sum = Tensor::vector(vec![7f32, 8.0, 9.0, 10.0]);
    assert_eq!(results, [counting(&[2, 2]), Tensor::scalar(7f32), sum.reshaped(&[2, 2]).unwrap(), sum, counting(&[4])]);
}

#[test]
fn shapes_may_depend_on_data() {
    let session =
        open("graph (x: f32[6], s: i64[2] = i64[2]{3, 2}) -> (y) { a = Abs(x)  r = Reshape(a, s)  y = Transpose(r) }")
            .unwrap();
    let run = |shape: Option<[i64; 2]>| {
        session.run([("x", counting(&[6]))].into_iter().chain(shape.map(|shape| ("s", Tensor::vector(shape.into())))))
    };
    assert_eq!(floats(&run(None).unwrap()[0]), [0.0, 2.0, 4.0, 1.0, 3.0, 5.0]);
    let message = run(Some([4, 2])).unwrap_err().to_string();
    assert!(message.starts_with(r#"the Reshape node that computes "r": "#), "{message}");
    assert_eq!(floats(&run(Some([2, 3])).unwrap()[0]), [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]);
}

#[test]
fn results_outlive_later_runs_on_any_thread() {
    let session = open("graph (x: f32[N], k: f32[]) -> (y) { a = Add(x, k)  b = Add(a, a)  y = Sub(b, a) }").unwrap();
    let x = counting(&[70_000]);
    std::thread::scope(|scope| {
        for thread in 0..3 {
            let session = &session;
            let x = &x;
            scope.spawn(move || {
                let run = |k: f32| (k, session.run([("x", x.clone()), ("k", Tensor::scalar(k))]).unwrap().remove(0));
                let kept: Vec<_> = (0..12).map(|round| run((thread * 100 + round) as f32)).step_by(3).collect();
                for (k, y) in kept {
                    assert!(floats(&y).iter().zip(floats(x)).all(|(y, x)| *y == x + k));
                }
            });
        }
    });
}

#[test]
fn every_unsupported_operator_is_named_at_once() {
    let error =
        open("graph (x: f32[2]) -> (y) { a = acme.Frob(x)  b = Nonesuch(a)  y = acme.Frob(b)  dead = Unused(x) }");
    let custom = tensorcell_base::message!["acme.Frob", " (", tensorcell_base::Setting::CustomOperator, ")"];
    let names = vec!["Nonesuch".into(), custom];
    assert_eq!(error.err(), Some(Error::Unsupported(names)));
}

#[test]
fn wrong_inputs_are_named() {
    let session = open("graph (a: f32[N,2], b: f32[N,2]) -> (y) { y = Add(a, b) }").unwrap();
    let message = |inputs: &[(&str, &[usize])]| {
        session.run(inputs.iter().map(|&(name, shape)| (name, counting(shape)))).unwrap_err().to_string()
    };
    assert_eq!(message(&[]), r#"missing inputs "a" (f32[N,2]), "b" (f32[N,2])"#);
    assert_eq!(message(&[("a", &[2, 3])]), r#"input "a" must be f32[N,2], but is f32[2,3]"#);
    assert_eq!(message(&[("c", &[1])]), r#"the model has no input "c"; its inputs are ["a", "b"]"#);
    assert_eq!(message(&[("a", &[1, 2]), ("a", &[1, 2])]), r#"input "a" is given twice"#);
}

#[test]
fn a_result_too_large_for_memory_is_an_error() {
    let text = "graph (x: f32[1]) -> (y) { s = i64[2]{1000000000, 1000000}  e = Expand(x, s)  y = ReduceSum(e) }";
    assert!(open(text).unwrap().run([("x", counting(&[1]))]).unwrap_err().to_string().contains("too large"));
}

#[test]
fn steps_after_a_shape_that_depends_on_data_are_planned() {
    // `wide`, `flat` and the result `kept` are made before that shape, as a constant of the plan and as views.
    let session = open(
        "graph (x: f32[N,2], n: i64[]) -> (y, kept) {
            zero = i64[]{0}  one = i64[]{1}  rest = i64[1]{-1}
            s = Shape(x)  wide = Concat<axis=0>(rest, s)  a = Neg(x)  flat = Reshape(a, rest)  kept = Identity(a)
            r = Range(zero, n, one)  picked = Gather(flat, r)  count = Shape(picked)  t = Concat<axis=0>(count, s)
            b = Reshape(flat, wide)  y = Expand(b, t)
        }",
    )
    .unwrap();
    for (rows, n) in [(2, 3), (2, 1), (3, 3), (2, 3), (3, 6)] {
        let x = counting(&[rows, 2]);
        let inputs = [("x", x.clone()), ("n", Tensor::scalar(n as i64))];
        let (results, ran) = crate::run_observed(&session, inputs);
        let negated = Vec::from_iter(floats(&x).iter().map(|x| -x));
        assert_eq!(ran, ["Neg", "Range", "Gather", "Expand"]);
        assert_eq!((results[0].shape(), floats(&results[0])), (&[n, rows, 2][..], negated.repeat(n)));
        assert_eq!(floats(&results[1]), negated);
    }
}

#[test]
fn a_default_must_have_its_input_s_type() {
    let session = open("graph (x: f32[2] = i16[2]{0, 9}) -> (y) { y = Softmax(x) }").unwrap();
    assert!(session.run([]).unwrap_err().to_string().starts_with(r#"input "x" must be f32[2], but is i16[2]"#));
    assert_eq!(floats(&session.run([("x", Tensor::vector(vec![1f32, 1.0]))]).unwrap()[0]), [0.5, 0.5]);
}

#[test]
fn many_inputs_and_outputs_are_found_by_name() {
    let names = Vec::from_iter((0..40).map(|index| format!("x{}", index * 7 % 40)));
    let ports = Vec::from_iter(names.iter().map(|name| format!("{name}: i64[]"))).join(", ");
    let session = open(&format!("graph ({ports}) -> ({}, x7) {{}}", names.join(", "))).unwrap();
    let inputs = names.iter().enumerate().rev().map(|(index, name)| (name.as_str(), Tensor::scalar(index as i64)));
    assert_eq!(session.run(inputs).unwrap()[..40], Vec::from_iter((0..40i64).map(Tensor::scalar)));
    assert_eq!(["x7", "x70", "z"].map(|name| session.output_index(name)), [Some(1), None, None]);
    assert!(matches!(session.run([("x40", Tensor::scalar(0i64))]), Err(Error::UnknownInput { .. })));
}
