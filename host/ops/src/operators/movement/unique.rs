//! `Unique`.

use foldhash::HashMap;
use tensorcell_base::cancel::ProgressCounter;
use tensorcell_ir::{DType, Dim, Dims, Fact, Facts, Shape, Tensor, TensorType};

use super::gather::take_rows;
use super::tensor;
use crate::framework::call::axis_index;
use crate::framework::memory::{Scratch, scratch};
use crate::framework::symbolic::split_at_axis;
use crate::kernels::convert::{read, width};
use crate::kernels::number::float_sort_key;
use crate::kernels::simd::map_into;
use crate::operators::strings;
use crate::{Call, Kernel, Operator, Result, Threads, Value, View, allocate, cost};

pub(super) fn operators() -> Vec<Operator> {
    vec![Operator::define(schemas::UNIQUE, rule, kernel).with_cost(cost::n_log_n).on_strings(strings::comparing)]
}

mod schemas {
    pub const UNIQUE: &str = "Unique 11 28; (X: T) -> (Y: T, indices?: i64, inverse_indices?: i64, counts?: i64);
        <axis?: int, sorted = 1>;
        T: basic; 28.. T: bf16";
}

fn rule(call: &Call<'_>) -> Result<Facts> {
    let (dims, count) = match (call.int("axis")?, call.input(0).dims()) {
        (None, dims) => (Some(Dims::from_elem(Dim::Unknown, 1)), dims.map_or(Dim::Unknown, Dim::product)),
        (Some(_), None) => (None, Dim::Unknown),
        (Some(axis), Some(dims)) => {
            let axis = axis_index(axis, dims.len())?;
            let mut dims = Dims::from(dims);
            let count = std::mem::replace(&mut dims[axis], Dim::Unknown);
            (Some(dims), count)
        }
    };
    let lists = [Dim::Unknown, count, Dim::Unknown].map(|len| Fact::tensor(DType::I64, [len]));
    Ok([TensorType { dtype: call.dtype(0), dims }.into()].into_iter().chain(lists).take(call.outputs).collect())
}

/// An integer key for each element, which compares as the elements do.
fn keys(x: &Tensor) -> Result<Scratch<u64>> {
    let mut keys = scratch::<u64>(x.shape())?;
    let steps = ProgressCounter::default();
    match x.strings() {
        Some(strings) => {
            let mut sorted = Vec::from_iter(strings);
            sorted.sort_unstable_by_key(|&string| (steps.step(), string));
            for (key, own) in keys.iter_mut().zip(strings) {
                steps.step();
                *key = sorted.partition_point(|&x| x < own) as u64;
            }
        }
        None if x.dtype() == DType::U64 => keys.copy_from_slice(&read(x.into())?),
        None if x.dtype().is_float() => map_into(&read::<f64>(x.into())?, &mut keys, float_sort_key),
        None => map_into(&read::<i64>(x.into())?, &mut keys, |x| x as u64 ^ 1 << 63),
    }
    Ok(keys)
}

fn kernel(call: &Call<'_>) -> Result<Kernel> {
    let axis = call.int("axis")?;
    let sorted = call.flag("sorted", true)?;
    let outputs = call.outputs;
    Kernel::general(move |inputs, threads| {
        let x = tensor(inputs, 0)?;
        let mut shape = if axis.is_some() { Shape::from(x.shape()) } else { Shape::from_elem(x.len(), 1) };
        let axis = axis_index(axis.unwrap_or(0), shape.len())?;
        let blocks @ [outer, size, inner] = split_at_axis(&shape, axis);
        let mut keys = keys(&x)?;
        if outer > 1 {
            let mut turned = scratch::<u64>(&blocks)?;
            super::transpose(View::new(&blocks, &keys), &[1, 0, 2], bytemuck::cast_slice_mut(&mut turned), threads)?;
            keys = turned;
        }
        let key = |index: usize| &keys[index * outer * inner..][..outer * inner];

        // Each distinct slice's first index and count, in the order in which they appear.
        let mut numbers = HashMap::default();
        let mut found = Vec::new();
        let mut inverse = scratch::<usize>(&[size])?;
        let steps = ProgressCounter::default();
        for (index, number) in inverse.iter_mut().enumerate() {
            steps.step();
            *number = *numbers.entry(key(index)).or_insert(found.len());
            if *number == found.len() {
                found.push((index, 0));
            }
            found[*number].1 += 1;
        }
        if sorted {
            let mut order =
                Vec::from_iter(found.iter().map(|&entry| (key(entry.0).first().copied().unwrap_or(0), entry)));
            order.sort_unstable_by(|(a, (a_first, _)), (b, (b_first, _))| {
                steps.step();
                a.cmp(b).then_with(|| key(*a_first).cmp(key(*b_first)))
            });
            found.iter_mut().zip(order).for_each(|(entry, (_, next))| *entry = next);
            let mut ranks = vec![0; found.len()];
            found.iter().enumerate().for_each(|(rank, &(first, _))| ranks[inverse[first]] = rank);
            inverse.iter_mut().for_each(|number| *number = ranks[*number]);
        }
        let (firsts, counts): (Vec<usize>, Vec<usize>) = found.into_iter().unzip();
        shape[axis] = firsts.len();
        let list = |list: &[usize]| Tensor::vector(list.iter().map(|&number| number as i64).collect());
        let lists = [&firsts[..], &inverse, &counts].into_iter().map(list);
        Ok([take(&x, blocks, &firsts, &shape, threads)?]
            .into_iter()
            .chain(lists)
            .take(outputs)
            .map(Value::from)
            .collect())
    })
}

fn take(
    x: &Tensor,
    [_, size, inner]: [usize; 3],
    rows: &[usize],
    shape: &[usize],
    threads: &dyn Threads,
) -> Result<Tensor> {
    if let Some(strings) = x.strings() {
        let blocks = strings.chunks((size * inner).max(1));
        let taken = blocks.flat_map(|block| rows.iter().flat_map(move |row| &block[row * inner..][..inner]));
        return Ok(Tensor::from_strings(shape, taken.cloned().collect())?);
    }
    let width = width(x.dtype())?;
    let mut out = allocate(shape.iter().product::<usize>() * width)?;
    if !out.is_empty() {
        take_rows(x.bytes(), size, inner * width, rows, &mut out, threads)?;
    }
    Ok(Tensor::from_bytes(x.dtype(), shape, out.freeze())?)
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        11 Unique: f32[2,2]{2,-1,nan,2} -> f32[3]{-1,2,nan}; i64[3]{1,0,2}; i64[4]{1,0,2,1}; i64[3]{1,2,1}
        11 Unique<sorted=0>: i8[3]{2,-1,2} -> i8[2]{2,-1}; i64[2]{0,1}; i64[3]{0,1,0}
        11 Unique<axis=1>: i64[2,3]{1,1,1,5,-4,5} -> i64[2,2]{1,1,-4,5}
        11 Unique: string[3]{"b","a","b"} -> string[2]{"a","b"}
        11 Unique<axis=1>: f32[2]{1} -> error: out of range
        "#,
    );
}
