//! Dictionary encoding, for operators that only move or compare elements: each string becomes an integer.

use bytes::Bytes;
use tensorcell_ir::{DType, Fact, Site, Tensor, TensorType};

use super::{MAX_STRINGS, collect};
use crate::framework::error::invalid;
use crate::{Instance, Kernel, Operator, Registry, Result, Slab, Value};

/// With `ordered`, equal strings get one number, and the numbers are in the strings' order.
pub(super) fn kernel(operator: &Operator, site: &Site<'_>, ordered: bool) -> Result<Kernel> {
    let spelled = Vec::from_iter(operator.infer(site)?.iter().map(|fact| fact.dtype() == DType::String));
    let coded = |fact: &Fact| match fact.dtype() {
        DType::String => TensorType { dtype: DType::I64, dims: fact.dims().map(Into::into) }.into(),
        _ => fact.clone(),
    };
    let facts = Vec::from_iter(site.inputs.iter().map(|fact| fact.map(coded)));
    let inputs = &Vec::from_iter(facts.iter().map(Option::as_ref));
    let numeric = Instance::new(Registry::standard(), &Site { inputs, ..*site }, &Slab::default())?;
    Kernel::general(move |inputs, threads| {
        // Padding is zero, so the empty string comes first.
        let blank = Bytes::new();
        let tensors = inputs.iter().flatten().filter_map(|input| input.tensor().ok());
        let mut words = Vec::from_iter([&blank].into_iter().chain(tensors.filter_map(Tensor::strings).flatten()));
        if ordered {
            words.sort_unstable();
            words.dedup();
        }
        let mut positions = 1..;
        let mut encode = |value: &Value| -> Result<Value> {
            let (tensor, Some(strings)) = (value.tensor()?, value.tensor()?.strings()) else {
                return Ok(value.clone());
            };
            let codes = strings.iter().zip(positions.by_ref()).map(|(string, position)| {
                if ordered { words.partition_point(|&word| word < string) as i64 } else { position }
            });
            Ok(Tensor::new(tensor.shape(), codes.collect())?.into())
        };
        let inputs = inputs.iter().map(|input| input.as_ref().map(&mut encode).transpose());
        let mut results = numeric.apply(&inputs.collect::<Result<Vec<_>>>()?, threads, MAX_STRINGS * 8)?;
        for (result, _) in results.iter_mut().zip(&spelled).filter(|(_, spelled)| **spelled) {
            let codes = result.tensor()?.clone();
            let word = |&code: &i64| words.get(code as usize).map(|&word| word.clone());
            let unknown = || invalid!("its inputs must all hold strings, or none");
            *result = collect(codes.shape(), codes.values()?.iter().map(|code| word(code).ok_or_else(unknown)))?;
        }
        Ok(results)
    })
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        13 Gather: string[3]{"a","b","c"}; i64[2]{-1,0} -> string[2]{"c","a"}
        13 Gather: string[1]{"a"}; i64[1]{1} -> error: out of range
        13 Concat<axis=0>: string[1]{"a"}; string[2]{"b","a"} -> string[3]{"a","b","a"}
        16 Where: bool[2]{true,false}; string[]{"x"}; string[2]{"a","b"} -> string[2]{"x","b"}
        19 Equal: string[3]{"b","","a"}; string[3]{"b","a","a"} -> bool[3]{true,false,true}
        13 Pad: string[1]{"a"}; i64[2]{1,0} -> string[2]{"","a"}
        13 Split: string[2]{"a","b"} -> string[1]{"a"}; string[1]{"b"}
        13 Expand: string[]{"a"}; i64[1]{100000000} -> error: too large
        13 Add: string[1]{"a"}; string[1]{"b"} -> error: string
        "#,
    );
}
