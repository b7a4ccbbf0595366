//! In steady state, a run allocates for its outputs alone.

use std::num::NonZero;

use tensorcell_ir::Tensor;
use tensorcell_ops::Registry;
use tensorcell_runtime::{Options, Session};

/// The number of allocations in a run, and their bytes, on the calling thread.
fn allocations(statements: &str, threads: usize) -> (u64, u64) {
    let text = format!(
        "graph (x: f32[N,16,16,16]) -> (y) {{
            one = i64[1]{{1}}  {statements}  total = ReduceSum(t)  y = Neg(total)
        }}"
    );
    let options = Options { threads: NonZero::new(threads), ..Options::default() };
    let session = Session::new(&tensorcell_ir::text::parse(&text).unwrap(), Registry::standard(), options).unwrap();
    let x = Tensor::new(&[8, 16, 16, 16], vec![0.5f32; 8 << 12]).unwrap();
    let run = || drop(session.run([("x", x.clone())]).unwrap());
    (0..3).for_each(|_| run());
    // With several threads, the caller may meet a kind of task for the first time in any run.
    (0..5).map(|_| allocation_counter::measure(run)).map(|it| (it.count_total, it.bytes_total)).min().unwrap()
}

#[test]
fn no_step_allocates() {
    let steps = [
        "a = Exp(x)  b = Add(a, x)  c = Greater(b, x)  t = Where(c, a, b)",
        "w = f32[16,40]{0.1}  a = MatMul(x, w)  t = Softmax(a)",
        "a = Transpose<perm=[0, 1, 3, 2]>(x)  t = MatMul(x, a)",
        "w = f32[8,16,3,3]{0.1}  a = Conv<pads=[1, 1, 1, 1]>(x, w)  t = MaxPool<kernel_shape=[2, 2]>(a)",
        "w = f32[16,1,3,3]{0.1}  a = Conv<group=16>(x, w)  t = GlobalAveragePool(a)",
        "g = f32[16]{2}  a = LayerNormalization(x, g)  t = BatchNormalization(a, g, g, g, g)",
        "a, b = Split<axis=1, num_outputs=2>(x)  c = Concat<axis=2>(a, b)  t = Gather<axis=3>(c, one)",
        "s = Shape(x)  a = Flatten(x)  b = Reshape(a, s)  end = i64[1]{5}  t = Slice(b, one, end, one)",
        "p = i64[8]{1}  a = Pad(x, p)  t = ReduceMean(a, one)",
        "h = Cast<to=10>(x)  a = MatMul(h, h)  t = Cast<to=1>(a)",
        "t = MeanVarianceNormalization(x)",
    ];
    for threads in [1, 2] {
        let least = allocations("t = Identity(x)", threads);
        assert!(least.0 <= 6 && least.1 <= 1024, "one small output takes {least:?}");
        let counts = steps.map(|statements| (statements, allocations(statements, threads)));
        assert_eq!(Vec::from_iter(counts.iter().filter(|(_, count)| *count != least)), [&("", least); 0]);
    }
}

#[test]
fn the_memory_of_one_large_run_is_released() {
    let text = "graph (n: i64[1], large: bool[]) -> (y) {
        y = If<then_branch=graph () -> (a) {
                   wide = ConstantOfShape(n)  both = Concat<axis=0>(wide, wide)
                   first = i64[]{0}  one = Gather(both, first)  a = Cast<to=7>(one)
               },
               else_branch=graph () -> (b) { b = Size(n) }>(large)
    }";
    let session = crate::open(text).unwrap();
    let run = |large: bool| {
        let flag = Tensor::from_bytes(tensorcell_ir::DType::Bool, &[], vec![u8::from(large)].into()).unwrap();
        session.run([("n", Tensor::vector(vec![5i64 << 20])), ("large", flag)]).map(drop).unwrap()
    };
    let kept = allocation_counter::measure(|| run(true)).bytes_current;
    let freed = -allocation_counter::measure(|| (0..3).for_each(|_| run(false))).bytes_current;
    assert!(kept > 40 << 20 && kept - freed < 1 << 20, "{kept} bytes were kept, and {freed} freed");
}
