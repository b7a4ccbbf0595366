//! The header of a `.npy` file: a Python dictionary that gives the element type, the order and the shape.

use tensorcell_ir::DType;

use crate::Problem;

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's code, without byte order, for each element type that it shares with us.
const CODES: [(&str, DType); 14] = [
    ("b1", DType::Bool),
    ("i1", DType::I8),
    ("i2", DType::I16),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("u1", DType::U8),
    ("u2", DType::U16),
    ("u4", DType::U32),
    ("u8", DType::U64),
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
    ("c8", DType::C64),
    ("c16", DType::C128),
];

/// What one element is. Strings have a fixed width, and zeros pad the shorter ones.
#[derive(Clone, Copy)]
pub enum Element {
    Number(DType),
    Bytes { width: usize },
    Unicode { characters: usize },
}

impl Element {
    /// Bytes per element.
    pub fn size(self) -> usize {
        match self {
            Self::Number(dtype) => dtype.bits() / 8,
            Self::Bytes { width } => width,
            Self::Unicode { characters } => characters * 4,
        }
    }

    /// Bytes per unit that byte order applies to.
    pub fn word_size(self) -> usize {
        match self {
            Self::Number(DType::C64 | DType::C128) => self.size() / 2,
            Self::Number(_) => self.size(),
            Self::Bytes { .. } => 1,
            Self::Unicode { .. } => 4,
        }
    }

    fn from_code(code: &str) -> Result<Self, Problem> {
        let width =
            |kind| code.strip_prefix(kind)?.parse::<u32>().ok().filter(|&width| width > 0).map(|width| width as usize);
        let number = CODES.iter().find(|(known, _)| *known == code).map(|&(_, dtype)| Self::Number(dtype));
        let string = width('S').map(|width| Self::Bytes { width });
        number.or(string).or(width('U').map(|characters| Self::Unicode { characters })).ok_or_else(|| match code {
            "O" => Problem::invalid("it holds Python objects as a pickle; convert the array with `astype` first"),
            _ => unknown_type(code),
        })
    }
}

pub fn unknown_type(code: &str) -> Problem {
    Problem::invalid(format!("NumPy's type {code:?} is not a number or string type that we read"))
}

pub struct Header {
    pub element: Element,
    /// The code of dates or durations, such as `M8[ns]`. The elements are then `i64`.
    pub time_code: Option<String>,
    pub big_endian: bool,
    pub column_major: bool,
    pub shape: Vec<usize>,
}

impl Header {
    /// The header of a file, and where its data starts.
    pub fn parse(file: &[u8]) -> Result<(Self, usize), Problem> {
        let (start, len) = match file.strip_prefix(MAGIC) {
            Some(&[1, _, a, b, ..]) => (10, usize::from(u16::from_le_bytes([a, b]))),
            Some(&[2 | 3, _, a, b, c, d, ..]) => (12, u32::from_le_bytes([a, b, c, d]) as usize),
            _ if file.starts_with(b"PK") => return Err(Problem::invalid("this is a .npz archive, not one .npy array")),
            _ => return Err(Problem::invalid("not a .npy array; write one with `numpy.save`")),
        };
        let damaged = || Problem::invalid("its .npy header is damaged or cut short");
        let text = String::from_utf8_lossy(file[start..].get(..len).ok_or_else(damaged)?).replace('"', "'");
        let field = |key: &str| Some(text.split_once(&format!("'{key}'"))?.1.split_once(':')?.1.trim_start());
        let between = |key, open, close| Some(field(key)?.strip_prefix(open)?.split_once(close)?.0);

        if field("descr").is_some_and(|descr| descr.starts_with('[')) {
            return Err(Problem::invalid("it is a structured array; save each field as an array of its own"));
        }
        let descr = between("descr", '\'', '\'').ok_or_else(damaged)?;
        let dims = between("shape", '(', ')').ok_or_else(damaged)?.split(',').map(str::trim);
        // Python 2 wrote long integers with a suffix.
        let shape = dims.filter(|dim| !dim.is_empty()).map(|dim| dim.trim_end_matches('L').parse().ok());
        let code = descr.trim_start_matches(['<', '>', '|', '=']);
        let is_time = code.starts_with("M8") || code.starts_with("m8");
        let header = Self {
            element: Element::from_code(if is_time { "i8" } else { code })?,
            time_code: is_time.then(|| code.into()),
            big_endian: descr.starts_with('>'),
            column_major: field("fortran_order").ok_or_else(damaged)?.starts_with("True"),
            shape: shape.collect::<Option<_>>().ok_or_else(damaged)?,
        };
        Ok((header, start + len))
    }

    /// The header of a little-endian, row-major array, padded so that the data is aligned.
    pub fn encode(element: Element, shape: &[usize]) -> Result<Vec<u8>, Problem> {
        let code = match element {
            Element::Number(dtype) => match CODES.iter().find(|&&(_, known)| known == dtype) {
                Some((code, _)) => code.to_string(),
                None => return Err(Problem::invalid(format!("NumPy has no type for {dtype}; cast it in the model"))),
            },
            Element::Bytes { width } => format!("S{width}"),
            Element::Unicode { characters } => format!("U{characters}"),
        };
        let dims: String = shape.iter().map(|dim| format!("{dim},")).collect();
        let text = format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({dims})}}");
        let len = (text.len() + 11).next_multiple_of(64) - 10;
        let short_len = u16::try_from(len).map_err(|_| Problem::invalid("it has too many dimensions for NumPy"))?;
        Ok([MAGIC, &[1, 0], &short_len.to_le_bytes(), format!("{text:0$}\n", len - 1).as_bytes()].concat())
    }
}
