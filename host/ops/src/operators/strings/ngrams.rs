//! `TfIdfVectorizer`, which counts n-grams of strings or integers.

use bytes::Bytes;
use foldhash::HashMap;
use tensorcell_ir::{DType, Dim, Fact, Facts, Tensor, TensorType};

use super::string_list;
use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::framework::kernel::required_input;
use crate::{Call, Error, Kernel, Operator, Result, allocate, cost};

pub(super) fn operators() -> Vec<Operator> {
    vec![Operator::define(schemas::TF_IDF_VECTORIZER, rule, kernel).with_cost(cost::linear)]
}

mod schemas {
    pub const TF_IDF_VECTORIZER: &str = "TfIdfVectorizer 9; (X: T) -> (Y: f32);
        <max_gram_length: int, max_skip_count: int, min_gram_length: int, mode: 'TF' | 'IDF' | 'TFIDF',
            ngram_counts: ints, ngram_indexes: ints, pool_int64s?: ints, pool_strings?: strings, weights?: floats>;
        T: i32 i64 string";
}

fn columns<'a>(call: &Call<'a>) -> Result<(&'a [i64], i64)> {
    let columns = call.ints("ngram_indexes")?.unwrap_or_default();
    let width = columns.iter().max().and_then(|last| last.checked_add(1)).filter(|_| columns.iter().all(|&c| c >= 0));
    Ok((columns, width.ok_or_else(|| invalid!("it needs ngram_indexes that are not negative"))?))
}

fn rule(call: &Call<'_>) -> Result<Facts> {
    let Some(dims) = call.input(0).dims() else { return one(TensorType::unranked(DType::F32)) };
    ensure!(matches!(dims.len(), 1 | 2), "its input must have 1 or 2 axes, but has shape {dims:?}");
    one(Fact::tensor(DType::F32, dims[..dims.len() - 1].iter().cloned().chain([Dim::Known(columns(call)?.1)])))
}

/// An integer's bytes stand for it, so that one table serves both kinds of token.
fn as_tokens(ints: &[i64]) -> Vec<Bytes> {
    let all = Bytes::copy_from_slice(bytemuck::cast_slice(ints));
    (0..all.len()).step_by(8).map(|start| all.slice(start..start + 8)).collect()
}

/// The n-grams as a tree, whose root is node 0.
struct Pool {
    children: HashMap<(usize, Bytes), usize>,
    /// For each node at which an n-gram ends, its column.
    ends: HashMap<usize, usize>,
}

impl Pool {
    fn new(tokens: &[Bytes], starts: &[i64], columns: &[i64]) -> Result<Self> {
        let mut pool = Self { children: HashMap::default(), ends: HashMap::default() };
        let ends = starts.iter().skip(1).copied().chain([tokens.len() as i64]);
        let mut columns = columns.iter();
        for ((n, &start), end) in (1..).zip(starts).zip(ends) {
            let grams = tokens.get(start as usize..end as usize).filter(|grams| grams.len() % n == 0);
            for gram in grams.ok_or_else(|| invalid!("its ngram_counts do not cut its pool into n-grams"))?.chunks(n) {
                let node = gram.iter().fold(0, |node, token| {
                    let fresh = pool.children.len() + 1;
                    *pool.children.entry((node, token.clone())).or_insert(fresh)
                });
                let column = columns.next().ok_or_else(|| invalid!("it has more n-grams than ngram_indexes"))?;
                pool.ends.insert(node, *column as usize);
            }
        }
        Ok(pool)
    }

    /// The length and the column of each n-gram with which these tokens begin.
    fn prefixes<'a>(&'a self, tokens: impl Iterator<Item = &'a Bytes>) -> impl Iterator<Item = (usize, usize)> {
        let nodes = tokens.scan(0, |node, token| {
            *node = *self.children.get(&(*node, token.clone()))?;
            Some(*node)
        });
        (1..).zip(nodes).filter_map(|(n, node)| Some((n, *self.ends.get(&node)?)))
    }
}

fn kernel(call: &Call<'_>) -> Result<Kernel> {
    let count = |name| {
        let count = call.int(name)?.and_then(|count| usize::try_from(count).ok());
        count.ok_or_else(|| invalid!("it needs a {name} that is not negative"))
    };
    let shortest = count("min_gram_length")?;
    let longest = count("max_gram_length")?;
    let skips = count("max_skip_count")?;
    let (columns, width) = columns(call)?;
    let words = string_list(call, "pool_strings")?;
    let spelled = words.is_some();
    let width = width as usize;
    let tokens = words.unwrap_or(as_tokens(call.ints("pool_int64s")?.unwrap_or_default()));
    let pool = Pool::new(&tokens, call.ints("ngram_counts")?.unwrap_or_default(), columns)?;
    let (weighted, most) = match call.string("mode")? {
        Some("TF") => (false, f32::INFINITY),
        Some("IDF") => (true, 1.0),
        Some("TFIDF") => (true, f32::INFINITY),
        _ => return Err(invalid!("its mode must be TF, IDF or TFIDF")),
    };
    // As in onnxruntime and ONNX's reference, weights go by column.
    let weights = call.floats("weights")?.filter(|_| weighted).unwrap_or_default().to_vec();
    Kernel::general(move |inputs, _| {
        let x = required_input(inputs, 0)?.tensor()?;
        let tokens = if spelled { x.strings().map(<[_]>::to_vec) } else { x.to_i64s().map(|ints| as_tokens(&ints)) };
        let tokens = tokens.ok_or_else(|| invalid!("its input is {}, which its pool is not", x.ty()))?;
        let (&length, rows) = x.shape().split_last().expect("the rule has seen an axis");
        let shape = [rows, &[width]].concat();
        let bytes = shape.iter().try_fold(4usize, |bytes, &size| bytes.checked_mul(size));
        let mut out = allocate(bytes.ok_or_else(|| Error::TooLarge(format!("f32{shape:?}")))?)?;
        let counts: &mut [f32] = bytemuck::cast_slice_mut(&mut out);
        for (row, counts) in tokens.chunks(length.max(1)).zip(counts.chunks_mut(width)) {
            for (start, step) in
                (0..length).flat_map(|start| (1..=skips.min(length) + 1).map(move |step| (start, step)))
            {
                let grams = pool.prefixes(row[start..].iter().step_by(step).take(longest));
                // A single token is the same with every skip, and counts once.
                grams.filter(|&(n, _)| n >= shortest && (n > 1 || step == 1)).for_each(|(_, at)| counts[at] += 1.0);
            }
            for (column, count) in counts.iter_mut().enumerate() {
                *count = count.min(most) * weights.get(column).unwrap_or(&1.0);
            }
        }
        Ok(vec![Tensor::from_bytes(DType::F32, &shape, out.freeze())?.into()])
    })
}
