//! Operators that use all of the interface, and `Faulty`, which breaks the rule that its attribute names.

mod recursion;
mod trace;

use std::cell::{Cell, OnceCell};

use tensorcell_sdk::arrays::call;
use tensorcell_sdk::bindings::base::tensorcell::plugin::operands;
use tensorcell_sdk::{Array, Dim, ElementType, Graph, Kernel, Operator, Plugin, Result, Rule, log};

tensorcell_sdk::export!(operators: {
    let calls = Cell::new(0);
    let count = move |kernel: &Kernel| {
        calls.set(calls.get() + 1);
        kernel.write::<i64>(0, &[2], &[calls.get(), memory_pages()]);
        Ok(())
    };
    let first_input = OnceCell::new();
    let pair = |rule: &Rule| {
        rule.set_output(0, ElementType::I64, &[Dim::Fixed(2)]);
        Ok(())
    };
    Plugin::new("test-operators", "1.0.0")
        .operator(Operator::new("test.Join", join_rule, join).inputs(2, 1).outputs(2).opset(2).pure())
        .operator(Operator::new("test.Fill", fill_rule, fill).pure())
        .operator(Operator::new("test.Count", pair, count).about("How often this instance has counted, and its pages"))
        .operator(Operator::new("test.Fresh", Rule::like_input, |kernel| trace::leave_a_trace().and(faulty(kernel))))
        .operator(Operator::new("test.Keep", Rule::like_input, move |kernel| {
            kernel.write_array(0, first_input.get_or_init(|| kernel.input_array(0)));
            Ok(())
        }))
        .operator(Operator::new("test.Leak", Rule::like_input, |kernel| {
            std::mem::forget(call("random", &[], &[1 << 17])?);
            faulty(kernel)
        }))
        .operator(Operator::new("test.Faulty", faulty_rule, faulty))
});

fn memory_pages() -> i64 {
    #[cfg(target_arch = "wasm32")]
    return std::arch::wasm32::memory_size::<0>() as i64;
    #[cfg(not(target_arch = "wasm32"))]
    0
}

/// Joins vectors and multiplies them by `scale`. The second output says which results are positive.
fn join_rule(rule: &Rule) -> Result {
    let mut length = Dim::Fixed(0);
    for input in (0..rule.input_count()).filter(|&input| rule.has_input(input)) {
        let [size] = &rule.shape(input)[..] else { return Err("it joins only vectors".into()) };
        length = &length + size;
    }
    rule.set_output(0, ElementType::F32, &[length.clone()]);
    rule.set_output(1, ElementType::BOOL, &[length]);
    Ok(())
}

fn join(kernel: &Kernel) -> Result {
    let scale = kernel.attribute::<f32>("scale").unwrap_or(1.0);
    let shape = kernel.output_shape(0);
    for input in (0..kernel.input_count()).filter(|&input| kernel.has_input(input)) {
        let mut values = kernel.read::<f32>(input)?;
        values.iter_mut().for_each(|value| *value *= scale);
        kernel.write(0, &shape, &values);
        let signs = Vec::from_iter(values.iter().map(|&value| if value > 0.0 { 255 } else { 0 }));
        kernel.write_bytes(1, ElementType::BOOL, &shape, &signs);
    }
    Ok(())
}

/// A matrix of the shape that its input holds, filled with the version of the domain.
fn fill_rule(rule: &Rule) -> Result {
    rule.set_output(0, ElementType::I64, &rule.elements(0).unwrap_or(vec![Dim::Unknown; 2]));
    Ok(())
}

fn fill(kernel: &Kernel) -> Result {
    let shape = kernel.output_shape(0);
    kernel.write(0, &shape, &vec![kernel.opset(); shape.iter().product::<u64>() as usize]);
    Ok(())
}

fn spin() -> Result {
    loop {
        std::hint::black_box(0);
    }
}

fn faulty_rule(rule: &Rule) -> Result {
    match rule.attribute::<String>("fault").unwrap_or_default().as_str() {
        "rule-trap" => panic!("no rule today"),
        "rule-runaway" => spin()?,
        "rule-silent" => {}
        "rule-negative" => rule.set_output(0, ElementType::F32, &[Dim::Fixed(-4)]),
        "rule-symbol" => rule.set_output(0, ElementType::F32, &[Dim::Symbolic("made_up".into())]),
        "rule-vague" => rule.set_output(0, ElementType::F32, &[Dim::Unknown]),
        "rule-vast" => rule.set_output(0, ElementType::F32, &[Dim::Fixed(1 << 40), Dim::Fixed(1 << 20)]),
        "rule-axes" => rule.set_output(0, ElementType::F32, &vec![Dim::Fixed(1); 65]),
        "rule-reads" => drop(operands::read_input(0, 0, 4)),
        "rule-reads-array" => _ = operands::input_array(0),
        "rule-formulas" => {
            let size = rule.shape(0).remove(0);
            (0..i64::MAX).for_each(|step| _ = &size + &Dim::Fixed(step));
        }
        "vast-output" => rule.set_output(0, ElementType::F32, &[Dim::Fixed(1 << 28)]),
        "large-output" => rule.set_output(0, ElementType::F32, &[Dim::Fixed(1 << 25)]),
        _ => rule.like_input()?,
    }
    Ok(())
}

/// Copies a vector, unless its first element is negative.
fn faulty(kernel: &Kernel) -> Result {
    let values = kernel.read::<f32>(0)?;
    let shape = kernel.shape(0);
    let fault = kernel.attribute::<String>("fault").filter(|_| values[0] < 0.0);
    match fault.unwrap_or_default().as_str() {
        "shape" => kernel.write(0, &[1, shape[0]], &values),
        "type" => kernel.write(0, &shape, &vec![0i32; values.len()]),
        "short" => kernel.write(0, &shape, &values[1..]),
        "long" => (0..2).for_each(|_| kernel.write(0, &shape, &values)),
        "input" => drop(kernel.read_bytes(7, 0..4)),
        "graph" => drop(Graph::current().nodes()),
        "error" => return Err("cannot \x1b[2J".into()),
        "trap" => {
            log!("about to fail");
            panic!("no kernel today")
        }
        "runaway" | "vast-output" | "large-output" => spin()?,
        "recurse" => log!("{}", recursion::recurse(0)),
        "reads" => (0..u64::MAX).for_each(|offset| _ = operands::read_input(0, offset << 60, u32::MAX)),
        "log" => (0..u64::MAX).for_each(|_| log("and on it goes")),
        "memory" => drop(std::hint::black_box(vec![1u8; 1 << 30])),
        "array-shape" => kernel.write_array(0, &call("broadcast_to", &[&kernel.input_array(0)], &[2, 3])?),
        "array-type" => kernel.write_array(0, &Array::new(&shape, &vec![0i32; values.len()])?),
        "array-twice" => (0..2).for_each(|_| kernel.write_array(0, &kernel.input_array(0))),
        "array-input" => drop(kernel.input_array(7)),
        "array-made-up" => operands::write_array(0, u64::MAX),
        "array-copies" => (0..u64::MAX).for_each(|_| _ = operands::input_array(0)),
        _ => kernel.write(0, &shape, &values),
    }
    Ok(())
}
