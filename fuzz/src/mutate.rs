//! Structure-aware mutations. Most keep the input syntactically valid, so that it reaches the code behind the parser.

use std::sync::LazyLock;

use fastrand::Rng;
use tensorcell_ir::DType;
use tensorcell_ops::{AttributeKind, Registry};

const SMALL: &str = "0 0 0 1 1 1 2 2 3 4 5 7 8 9 15 16 17 33 64 65 130 -1 -1 -2 -3 -5";
const EXTREME: &str = "1000 65536 2147483647 2147483648 4294967295 4294967296 1099511627776 4611686018427387904 \
    9223372036854775807 -9223372036854775808 -2147483649 0.0 0.5 -1.5 1e30 1e-30 inf nan N ?";

pub(crate) static OPERATORS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut names = Vec::from_iter(Registry::standard().operators().map(|operator| operator.op.to_string()));
    names.sort();
    names
});

/// The input with one change, which the seed decides.
pub fn mutate(data: &[u8], seed: u64) -> Vec<u8> {
    let rng = &mut Rng::with_seed(seed);
    let text = crate::split_at_nul(data).0;
    if text.is_ascii() && text.len() > 8 && (text.len() == data.len() || rng.bool()) {
        return [&mutate_words(text, rng), &data[text.len()..]].concat();
    }
    let mut data = data.to_vec();
    let byte = rng.u8(..) >> rng.u8(..8);
    let at = rng.usize(..=data.len());
    match rng.u8(..6) {
        _ if at == data.len() => data.push(byte),
        0 => data.insert(at, byte),
        1 => _ = data.remove(at),
        _ => data[at] = byte,
    }
    data
}

/// An attribute that some revision of the operator has, with a value of its kind, in the text form.
pub(crate) fn attribute_for(operator: &[u8], rng: &mut Rng) -> Option<String> {
    let schema = Registry::standard().schema(&str::from_utf8(operator).ok()?.into())?;
    let attribute = rng.choice(Vec::from_iter(schema.revisions().flat_map(|revision| &revision.attributes)))?;
    let len = rng.usize(1..=4);
    let numbers = Vec::from_iter(SMALL.split(' '));
    let ints = Vec::from_iter((0..len).map(|_| numbers[rng.usize(..numbers.len())]));
    let value = match attribute.kind {
        AttributeKind::Int => ints[0].to_owned(),
        AttributeKind::Float => format!("{}.5", ints[0]),
        AttributeKind::Ints => format!("[{}]", ints.join(", ")),
        AttributeKind::Floats => format!("[{}.5]", ints.join(".5, ")),
        AttributeKind::String => format!("{:?}", rng.choice(&attribute.choices)?),
        _ => return None,
    };
    Some(format!("{}={value}", attribute.name))
}

fn mutate_words(text: &[u8], rng: &mut Rng) -> Vec<u8> {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.-".contains(byte);
    let is_number = |word: &[u8]| word[0].is_ascii_digit() || word[0] == b'-';
    let mut tokens = Vec::from_iter(text.chunk_by(|a, b| in_word(a) && in_word(b)));
    let words = Vec::from_iter((0..tokens.len()).filter(|&at| in_word(&tokens[at][0])));
    let numbers = Vec::from_iter(words.iter().copied().filter(|&at| is_number(tokens[at])));
    let among = if rng.bool() && !numbers.is_empty() { &numbers } else { &words };
    let Some(&at) = rng.choice(among) else { return text.into() };
    let old = tokens[at];
    let pick = |rng: &mut Rng, list: &'static str| rng.choice(Vec::from_iter(list.split(' '))).unwrap().as_bytes();
    if let Some(attribute) = rng.bool().then(|| attribute_for(old, rng)).flatten() {
        let has_attributes = tokens.get(at + 1) == Some(&&b"<"[..]);
        let added = if has_attributes { format!("<{attribute}, ") } else { format!("<{attribute}>") };
        tokens.splice(at + 1..at + 1 + usize::from(has_attributes), [added.as_bytes()]);
        return tokens.concat();
    }
    let new: &[u8] = match rng.u8(..10) {
        0 => &[old, b",", old].concat(),
        1 => {
            let comma = usize::from(tokens.get(at + 1) == Some(&&b","[..]));
            tokens.drain(at..=at + comma);
            return tokens.concat();
        }
        2 => tokens[*rng.choice(&words).unwrap()],
        3 | 4 if is_number(old) => pick(rng, EXTREME),
        _ if is_number(old) => pick(rng, SMALL),
        _ if DType::ALL.iter().any(|dtype| dtype.name().as_bytes() == old) => {
            rng.choice(DType::ALL).unwrap().name().as_bytes()
        }
        3..=5 if old[0].is_ascii_uppercase() => rng.choice(&*OPERATORS).unwrap().as_bytes(),
        3 => b"_",
        _ => tokens[*rng.choice(&words).unwrap()],
    };
    // A node's inputs must usually agree in shape and type, so half the time every equal token is changed together.
    let all = rng.bool();
    let changed = tokens.iter().enumerate().map(|(own, &it)| if own == at || all && it == old { new } else { it });
    changed.flatten().copied().collect()
}
