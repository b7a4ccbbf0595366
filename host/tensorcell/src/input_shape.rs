//! The shape that an input is to get, and its text form.

use std::str::FromStr;

use tensorcell_ir::Dim;

const EXPECTED: &str = "expected a name and sizes, such as x=1x3x224x224, x=Nx3x224x224 or ids=batch,max_len";

/// A shape for an input of a model. It parses from text such as `x=Nx3x224x224` or `ids=batch,max_len`. No sizes, as in
/// `s=`, is a scalar.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputShape {
    /// The input.
    pub name: String,
    /// Fixed sizes, names of dynamic ones, and [`Dim::Unknown`] for a dynamic one without a name.
    pub dims: Vec<Dim>,
}

impl InputShape {
    /// A shape for the input of this name.
    pub fn new(name: impl Into<String>, dims: impl IntoIterator<Item = impl Into<Dim>>) -> Self {
        Self { name: name.into(), dims: dims.into_iter().map(Into::into).collect() }
    }
}

impl FromStr for InputShape {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, dims) = text.rsplit_once('=').ok_or(EXPECTED)?;
        let dims = dims.trim_matches(['[', ']', '(', ')', ' ']);
        let pieces = if dims.contains([',', '×']) {
            let listed = dims.split_terminator([',', '×']).map(str::trim);
            listed
                .flat_map(|piece| if piece.is_empty() || is_name(piece) { vec![piece] } else { split_at_x(piece) })
                .collect()
        } else {
            split_at_x(dims)
        };
        Ok(Self { name: name.into(), dims: pieces.into_iter().map(dim).collect::<Option<_>>().ok_or(EXPECTED)? })
    }
}

/// Whether a dynamic size may have this name.
pub(crate) fn is_name(text: &str) -> bool {
    Dim::named(text).is_meaningful_name()
        && text.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && text.chars().all(|letter| letter.is_alphanumeric() || matches!(letter, '_' | '.'))
}

fn dim(text: &str) -> Option<Dim> {
    match text.trim() {
        "?" | "-1" => Some(Dim::Unknown),
        name if is_name(name) => Some(Dim::named(name)),
        size => size.parse().ok().filter(|&size| size >= 0).map(Dim::Known),
    }
}

/// Splits at each `x` that is beside a number, a capital, a space or a `?`. Any other is part of a name: `batchx3` and
/// `NxC` have two sizes, and `max_len` is one.
fn split_at_x(text: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    let mut start = 0;
    for (at, letter) in text.match_indices(['x', 'X']) {
        let piece = &text[start..at];
        let rest = &text[at + 1..];
        let is_number = !piece.trim().is_empty() && !piece.contains(|it: char| it.is_alphabetic() || it == '_');
        let starts_number = rest.starts_with(|it: char| it.is_ascii_digit() || matches!(it, '?' | '-' | ' '));
        let is_beside_capital = letter == "x"
            && (rest.starts_with(char::is_uppercase) || !rest.is_empty() && !piece.contains(char::is_lowercase));
        // In `maxx3`, the first of the two belongs to the name.
        if !piece.is_empty() && (is_number || starts_number || is_beside_capital || piece.ends_with(' ')) {
            pieces.push(piece);
            start = at + 1;
        }
    }
    pieces.extend(Some(&text[start..]).filter(|last| !last.is_empty()));
    pieces
}

#[test]
fn parses() {
    let dims = |text: &str| text.parse::<InputShape>().map(|shape| format!("{:?}", shape.dims));
    for text in ["a:0=1x3", "a:0=1,3", "a:0=[1, 3]", "a:0=(1,3,)", "a:0=1X3", "a:0=1×3", "a:0=1 x 3", "a:0=1x3x"] {
        assert_eq!(text.parse(), Ok(InputShape::new("a:0", [1usize, 3])), "{text}");
    }
    for (text, expected) in [
        ("s=", "[]"),
        ("x=Nx3xHxW", "[N, 3, H, W]"),
        ("x=batchx3x224", "[batch, 3, 224]"),
        ("x=1xmax_len", "[1, max_len]"),
        ("x=Nxmax_lenx8", "[N, max_len, 8]"),
        ("x=max_len", "[max_len]"),
        ("x=maxx3", "[max, 3]"),
        ("x=batch,max_len", "[batch, max_len]"),
        ("x=batch x max_len", "[batch, max_len]"),
        ("x=box2,3", "[box2, 3]"),
        ("x=?x-1x3", "[?, ?, 3]"),
    ] {
        assert_eq!(dims(text).as_deref(), Ok(expected), "{text}");
    }
    for text in ["1x3", "a=1x-3", "a=1x2.5", "a=2*N", "a=1,,3"] {
        assert!(dims(text).is_err(), "{text}");
    }
}
