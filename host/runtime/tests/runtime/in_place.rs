//! Loops update what they carry in place, and nothing that another reader holds is overwritten.

use tensorcell_ir::Tensor;
use tensorcell_runtime::Session;

use crate::{floats, open};

/// Rows are wide enough for all buffers to be large ones, which a session keeps track of.
const WIDTH: usize = 256;

/// A loop over the rows of `x`. `update` makes `next` of `all`, which starts as `x`, and `row`, which holds `i + 1`.
fn looping(update: &str) -> Session {
    open(&format!(
        "opset 24
        graph (x: f32[1,N,{WIDTH}], n: i64[]) -> (y) {{
            zero = i64[1]{{0}}  one = i64[1]{{1}}  ones = f32[1,1,{WIDTH}]{{1}}  size = i64[3]{{1, 1, {WIDTH}}}
            place = i64[3]{{1, 1, 2}}
            y = Loop<body=graph (i: i64[], go: bool[], all) -> (go, next) {{
                at = Unsqueeze(i, zero)  after = Add(at, one)  number = Cast<to=1>(after)  row = Mul(ones, number)
                pair = Concat<axis=0>(zero, at)  index = Reshape(pair, place)  indices = Expand(at, size)
                {update}
            }}>(n, _, x)
        }}"
    ))
    .unwrap()
}

fn inputs(rows: usize, rounds: usize) -> [(&'static str, Tensor); 2] {
    [("x", Tensor::new(&[1, rows, WIDTH], vec![0f32; rows * WIDTH]).unwrap()), ("n", Tensor::scalar(rounds as i64))]
}

fn first_column(tensor: &Tensor) -> Vec<f32> {
    floats(tensor).into_iter().step_by(WIDTH).collect()
}

/// Each writes `row` to row `i`.
const UPDATES: &[&str] = &[
    "next = ScatterND(all, index, row)",
    r#"next = ScatterND<reduction="add">(all, index, row)"#,
    "next = ScatterElements<axis=1>(all, indices, row)",
    "next = TensorScatter<axis=1>(all, row, at)",
    r#"half = ScatterND(all, index, ones)  next = ScatterND<reduction="mul">(half, index, row)"#,
    "old = Gather<axis=1>(all, at)  new = Add(old, row)  next = ScatterND(all, index, new)",
    "flat = Squeeze(all, zero)  rows = Unsqueeze(at, zero)  line = Squeeze(row, zero)
     done = ScatterND(flat, rows, line)  next = Unsqueeze(done, zero)",
    "two = i64[]{2}  rest = Mod(i, two)  odd = Cast<to=9>(rest)
     next = If<then_branch=graph () -> (a) { a = ScatterND(all, index, row) },
               else_branch=graph () -> (b) { b = TensorScatter<axis=1>(all, row, at) }>(odd)",
    "once = i64[]{1}
     next = Loop<body=graph (j, on, inner) -> (on, done) { done = ScatterND(inner, index, row) }>(once, _, all)",
];

#[test]
fn a_scatter_in_a_loop_copies_its_data_once() {
    let rows = 200;
    for update in UPDATES {
        let session = looping(update);
        let given = inputs(rows, rows);
        let mut results = Vec::new();
        let allocated = allocation_counter::measure(|| results = session.run(given.clone()).unwrap());
        assert_eq!(first_column(&results[0]), Vec::from_iter((1..=rows).map(|row| row as f32)), "{update}");
        // Copying in each iteration would need two buffers at a time.
        assert!((allocated.bytes_max as usize) < 2 * rows * WIDTH * 4, "{update}: {allocated:?}");
    }
}

#[test]
fn inputs_and_earlier_results_are_not_overwritten() {
    for update in UPDATES {
        let session = looping(update);
        let [(_, x), _] = inputs(100, 0);
        let run = |x: &Tensor, n: i64| session.run([("x", x.clone()), ("n", Tensor::scalar(n))]).unwrap().remove(0);
        let first = run(&x, 1);
        let second = run(&first, 3);
        run(&second, 5);
        let last_rows = [&x, &first, &second].map(|it| first_column(it).iter().rposition(|&value| value != 0.0));
        assert_eq!(last_rows, [None, Some(0), Some(2)], "{update}");
    }
}

#[test]
fn a_value_that_is_read_again_is_not_overwritten() {
    let read_later = "new = ScatterND(all, index, row)  change = Sub(new, all)  next = Add(new, change)";
    let in_a_sequence = "kept = SequenceConstruct(all)  new = ScatterND(all, index, row)  first = i64[]{0}
        old = SequenceAt(kept, first)  change = Sub(new, old)  next = Add(new, change)";
    for update in [read_later, in_a_sequence] {
        assert_eq!(first_column(&looping(update).run(inputs(100, 3)).unwrap()[0])[..4], [2.0, 4.0, 6.0, 0.0]);
    }
    let captured = looping("next = ScatterND(x, index, row)");
    assert_eq!(first_column(&captured.run(inputs(100, 3)).unwrap()[0])[..4], [0.0, 0.0, 3.0, 0.0]);
}

#[test]
fn scatters_outside_a_loop_share_their_place_in_the_arena() {
    let session = open(
        "opset 29
        graph (x: f16[3]) -> (y, z) {
            swap = i64[3]{1, 0, 2}  twice = i64[2]{2, 2}  more = f16[2]{4, 5}
            a = Neg(x)  b = ScatterElements(a, swap, a)  c = ScatterElements<reduction=\"mean\">(b, twice, more)
            d = ScatterElements<reduction=\"add\">(c, twice, more)  e = Abs(x)  y = Add(d, e)  z = Neg(e)
        }",
    )
    .unwrap();
    // 1, 2 and 3 as float16.
    let x = Tensor::from_bytes(tensorcell_ir::DType::F16, &[3], vec![0, 0x3c, 0, 0x40, 0, 0x42].into()).unwrap();
    assert_eq!(session.run([("x", x)]).unwrap()[0].to_f64s().unwrap(), [-1.0, 1.0, 14.0]);
}

#[test]
fn appending_in_a_loop_seldom_copies() {
    let session = looping("next = Concat<axis=1>(all, row)");
    let rounds = 1000;
    let given = inputs(1, rounds);
    let mut results = Vec::new();
    let allocated = allocation_counter::measure(|| results = session.run(given.clone()).unwrap());
    assert_eq!(first_column(&results[0]), Vec::from_iter((0..=rounds).map(|row| row as f32)));
    assert!((allocated.bytes_total as usize) < 30 * rounds * WIDTH * 4, "{allocated:?}");
}
