//! ONNX's `Attention`.

use tensorcell_ir::{DType, Dim, Fact, Facts};

use super::heads::{Heads, Layout, Order, check_groups};
use super::kernel::{Attention, Stage, Undefined};
use super::mask::{Mask, PerScore};
use crate::framework::broadcast::check_broadcasts_to;
use crate::framework::error::{ensure, invalid};
use crate::framework::memory::scratch;
use crate::framework::threads::SharedSlice;
use crate::kernels::convert::{Converted, read, write};
use crate::kernels::gemm::Precision;
use crate::{Call, Inputs, Kernel, Operator, Output, Result, Threads, Traits, View, cost};

const MASK: usize = 3;
const PAST: usize = 4;
const LENGTHS: usize = 6;

pub(super) fn operator() -> Operator {
    let kernel = |call: &Call<'_>| {
        [0, 2].into_iter().try_for_each(|input| call.require(input, &[DType::F32, DType::F16, DType::BF16]))?;
        let settings = Settings::of(call)?;
        Kernel::dense(move |inputs, outputs, threads| settings.run(inputs, outputs, threads))
    };
    Operator::define(schemas::ATTENTION, rule, kernel)
        .with(Traits::PREFERS_FLOAT32 | Traits::ATTENTION)
        .with_cost(operations)
}

/// Each element of the queries and of the result meets every key, those of the cache included.
fn operations(sizes: &cost::Sizes<'_>) -> f64 {
    (cost::size(sizes.first()) + cost::size(sizes.result)) * (sizes.axis(1, -2) + sizes.axis(4, -2))
}

mod schemas {
    pub const ATTENTION: &str = "Attention 23 24 25;
        ..24 (Q: T1, K: T1, V: T2, attn_mask?: U, past_key?: T1, past_value?: T2) -> (Y: T1, present_key?: T1,
            present_value?: T2, qk_matmul_output?: T1);
        24.. (Q: T1, K: T1, V: T2, attn_mask?: U, past_key?: T1, past_value?: T2, nonpad_kv_seqlen?: i64) -> (Y: T1,
            present_key?: T1, present_value?: T2, qk_matmul_output?: T1);
        <is_causal = 0, kv_num_heads?: int, q_num_heads?: int, qk_matmul_output_mode = 0, scale?: float,
            softcap = 0.0, softmax_precision?: int>;
        25.. <left_window_size = -1, right_window_size = -1>;
        T1 T2: floats bf16; U: numbers bf16 bool";
}

/// The attributes. `softmax_precision` is not among them, since the softmax is always in float32.
struct Settings {
    heads: [Option<i64>; 2],
    scale: Option<f32>,
    softcap: f32,
    stage: Stage,
    precision: Precision,
    before: Option<i64>,
    after: Option<i64>,
}

impl Settings {
    fn of(call: &Call<'_>) -> Result<Self> {
        let window = |name: &str| match call.int(name)?.unwrap_or(-1) {
            size @ ..-1 => Err(invalid!("its {name} is {size}, but must be -1 or more")),
            size => Ok((size >= 0).then_some(size)),
        };
        let stage = match call.int("qk_matmul_output_mode")?.unwrap_or(0) {
            mode @ 0..4 => [Stage::Scaled, Stage::Capped, Stage::Masked, Stage::Weights][mode as usize],
            mode => return Err(invalid!("its qk_matmul_output_mode is {mode}, but must be from 0 to 3")),
        };
        let after = window("right_window_size")?;
        Ok(Self {
            heads: [call.int("q_num_heads")?, call.int("kv_num_heads")?],
            scale: call.float("scale")?,
            softcap: call.float("softcap")?.unwrap_or(0.0),
            stage,
            precision: call.slab.precision,
            before: window("left_window_size")?,
            after: if call.flag("is_causal", false)? { Some(0) } else { after },
        })
    }

    /// Of the queries, and of the keys and values.
    fn orders(&self, rank: usize) -> Result<[Order; 2]> {
        Ok([Order::of_rank(rank, self.heads[0], "q_num_heads")?, Order::of_rank(rank, self.heads[1], "kv_num_heads")?])
    }

    fn run(&self, inputs: Inputs<'_>, outputs: &mut [Output<'_>], threads: &dyn Threads) -> Result<()> {
        let q = inputs.get(0)?;
        let (y, rest) = outputs.split_first_mut().expect("there is an output");
        let [order, kv_order] = self.orders(q.shape.len())?;
        let (presents, copy) = rest.split_at_mut(rest.len().min(2));
        let mut presents = presents.iter_mut();
        let (keys, k_layout) = cached(inputs.optional(PAST), inputs.get(1)?, kv_order, presents.next())?;
        let (values, v_layout) = cached(inputs.optional(PAST + 1), inputs.get(2)?, kv_order, presents.next())?;
        let queries = read::<f32>(q)?;
        let bias = inputs.optional(MASK).map(additive).transpose()?;
        let shape = inputs.optional(MASK).map_or(&[][..], |mask| mask.shape);
        let mask = Mask {
            keep: None,
            bias: bias.as_deref().and_then(|bias| PerScore::new(bias, shape, 0.0)),
            end: shape.last().copied(),
            lengths: inputs.optional_values(LENGTHS)?,
            offset: inputs.optional(PAST).map_or(0, |past| past.shape[2]),
            before: self.before,
            after: self.after,
        };
        let q = Heads { data: &queries, layout: order.layout(q.shape) };
        let layout = order.layout(y.shape);
        let k = Heads { data: &keys, layout: k_layout };
        let v = Heads { data: &values, layout: v_layout };
        let scale = self.scale.unwrap_or((q.layout.width as f32).sqrt().recip());
        let softcap = self.softcap;
        write(y, |out| {
            let mut attend = |copy: Option<&mut [f32]>| {
                let out = SharedSlice::new(out);
                let copy = copy.map(|copy| (self.stage, SharedSlice::new(copy)));
                let undefined = Undefined::ZeroIfHidden;
                Attention { q, k, v, mask, scale, softcap, undefined, precision: self.precision, layout, out, copy }
                    .run(threads)
            };
            match copy {
                [copy] => write(copy, |copy| attend(Some(copy))),
                _ => attend(None),
            }
        })
    }
}

/// All the keys or values, past and new. They are put together in `present`, if the node has that output.
fn cached<'a>(
    past: Option<View<'a>>,
    new: View<'a>,
    order: Order,
    present: Option<&'a mut Output<'_>>,
) -> Result<(Converted<'a, f32>, Layout)> {
    let layout = order.layout(new.shape);
    let shape = [layout.batches, layout.heads, layout.rows + past.map_or(0, |past| past.shape[2]), layout.width];
    let values = match (present, past) {
        (None, None) => return Ok((read(new)?, layout)),
        (Some(present), _) => {
            append(past.map_or(&[], |past| past.bytes), new.bytes, layout, new.dtype.bits() / 8, present.bytes);
            read(View { dtype: present.dtype, shape: present.shape, bytes: present.bytes })?
        }
        (None, Some(past)) => {
            let mut all = scratch::<f32>(&shape)?;
            let past = read::<f32>(past)?;
            let new = read::<f32>(new)?;
            let past = bytemuck::cast_slice(&past);
            let new = bytemuck::cast_slice(&new);
            append(past, new, layout, size_of::<f32>(), bytemuck::cast_slice_mut(&mut all));
            Converted::Copied(all)
        }
    };
    Ok((values, Order::HeadsFirst.layout(&shape)))
}

/// Writes each head's past rows and then its new ones, whose elements have `size` bytes.
fn append(past: &[u8], new: &[u8], layout: Layout, size: usize, all: &mut [u8]) {
    if all.is_empty() {
        return;
    }
    let pairs = layout.batches * layout.heads;
    let row = layout.width * size;
    for (pair, all) in all.chunks_exact_mut(all.len() / pairs).enumerate() {
        let (earlier, later) = all.split_at_mut(past.len() / pairs);
        earlier.copy_from_slice(&past[pair * earlier.len()..][..earlier.len()]);
        let first = layout.start(pair / layout.heads, pair % layout.heads, layout.heads, 0);
        for (index, later) in later.chunks_exact_mut(row).enumerate() {
            later.copy_from_slice(&new[(first + index * layout.stride) * size..][..row]);
        }
    }
}

/// What a mask adds to the scores.
fn additive(mask: View<'_>) -> Result<Converted<'_, f32>> {
    if mask.dtype != DType::Bool {
        return read(mask);
    }
    let mut bias = scratch::<f32>(mask.shape)?;
    bias.iter_mut().zip(mask.bytes).for_each(|(bias, &open)| *bias = if open != 0 { 0.0 } else { f32::NEG_INFINITY });
    Ok(Converted::Copied(bias))
}

fn rule(call: &Call<'_>) -> Result<Facts> {
    let dtype = call.common_dtype([0, 1, PAST])?;
    let v_dtype = call.common_dtype([2, PAST + 1])?;
    let [order, kv_order] = Settings::of(call)?.orders(call.dims(0)?.len())?;
    let q = order.dims(call.dims(0)?)?;
    let mut k = kv_order.dims(call.dims(1)?)?;
    let mut v = kv_order.dims(call.dims(2)?)?;
    let fit = |a: &[Dim; 4], b: &[Dim; 4], axes: &[usize]| {
        ensure!(axes.iter().all(|&axis| !a[axis].differs(&b[axis])), "its heads {a:?} and {b:?} do not fit each other");
        Ok(())
    };
    let has_past = call.optional(PAST).is_some();
    ensure!(has_past == call.optional(PAST + 1).is_some(), "it needs both past keys and past values, or neither");
    for (input, all) in [(PAST, &mut k), (PAST + 1, &mut v)].into_iter().filter(|_| has_past) {
        let past = Order::HeadsFirst.dims(call.dims(input)?)?;
        fit(all, &past, &[0, 1, 3])?;
        all[2] = &all[2] + &past[2];
    }
    fit(&q, &k, &[0, 3]).and_then(|()| fit(&k, &v, &[0, 1, 2]))?;
    check_groups(&q[1], &k[1])?;
    let [batch, heads, queries, _] = q;
    if let Some([outer @ .., last]) = call.input(MASK).dims() {
        check_broadcasts_to(outer, &[&batch, &heads, &queries].map(Dim::clone))?;
        let is_long = last.known().zip(k[2].known()).is_some_and(|(last, keys)| last > keys.max(1));
        ensure!(!is_long, "its mask is for {last} keys, but there are {}", k[2]);
    }
    if call.optional(LENGTHS).is_some() {
        let lengths = call.dims(LENGTHS)?;
        ensure!(!has_past, "it cannot have both past keys and nonpad_kv_seqlen");
        ensure!(
            matches!(lengths, [size] if !size.differs(&batch)),
            "its nonpad_kv_seqlen has shape {lengths:?}, not [{batch}]"
        );
    }
    let y = match order {
        Order::Joined(_) => Fact::tensor(dtype, [batch.clone(), queries.clone(), &heads * &v[3]]),
        _ => Fact::tensor(dtype, [&batch, &heads, &queries, &v[3]].map(Dim::clone)),
    };
    let scores = Fact::tensor(dtype, [batch, heads, queries, k[2].clone()]);
    Ok([y, Fact::tensor(dtype, k), Fact::tensor(v_dtype, v), scores].into_iter().take(call.outputs).collect())
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        23 Attention: f32[1,2,1,2]{1,-2,3,0.5}; f32[1,2,2,2]{1,0,0,1,-1,1,0.5,2}; f32[1,2,2,1]{1,2,3,4}
           -> f32[1,2,1,1]{1.107042,3.971682}
        23 Attention<scale=0.5>: f32[1,1,2,1]{1,-2}; f32[1,1,2,1]{1,3}; f32[1,1,2,1]{1,2}; f32[2,2]{-inf,-inf,0,1}
           -> f32[1,1,2,1]{0,1.268941}
        23 Attention: f32[1,1,2]{1}; f32[1,1,2]{1}; f32[1,1,2]{1} -> error: q_num_heads
        23 Attention: f32[1,3,1,1]{1}; f32[1,2,1,1]{1}; f32[1,2,1,1]{1} -> error: 3 heads cannot share 2
        23 Attention: f32[1,1,1,1]{1}; f32[1,1,1,1]{1}; f32[1,1,1,1]{1}; f32[1,2]{0} -> error: mask is for 2 keys
        "#,
    );
}
