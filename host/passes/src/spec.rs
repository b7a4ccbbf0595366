//! How a user selects a pass.

use std::str::FromStr;

use tensorcell_sandbox::escape;

use crate::Error;

/// A pass or a pipeline, with options as text. It parses from `NAME[:KEY=VALUE,...]`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PassSpec {
    /// `pass`, or `plugin/pass` where several plugins offer one of that name.
    pub name: String,
    /// Keys and values, which are checked against the plugin's manifest.
    pub options: Vec<(String, String)>,
}

impl PassSpec {
    /// A pass or pipeline with its default options.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), options: Vec::new() }
    }

    /// Adds an option.
    pub fn with(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.options.push((key.into(), value.to_string()));
        self
    }

    /// Adds an option that takes names, as text with commas between them. A name that would not be read back as it is
    /// goes in double quotes.
    pub fn with_list(self, key: impl Into<String>, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let written = |name: &str| {
            let is_plain = !name.is_empty() && name.trim() == name && !name.contains(',') && !name.starts_with('"');
            if is_plain { name.into() } else { format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\"")) }
        };
        self.with(key, Vec::from_iter(names.into_iter().map(|name| written(name.as_ref()))).join(","))
    }
}

impl FromStr for PassSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let malformed = || Error::Syntax(escape(text));
        let (name, options) = text.split_once(':').unwrap_or((text, ""));
        let mut spec = Self::new(name.trim());
        for piece in pieces(options).filter(|piece| !piece.trim().is_empty()) {
            match piece.split_once('=').filter(|_| !piece.trim_start().starts_with('"')) {
                Some((key, value)) => spec.options.push((key.trim().into(), value.into())),
                // A value may hold commas, as in `names=a,b`.
                None => spec.options.last_mut().ok_or_else(malformed)?.1.extend([",", piece]),
            }
        }
        if spec.name.is_empty() { Err(malformed()) } else { Ok(spec) }
    }
}

/// Splits at commas, except within double quotes that open a value or a piece of one. The quotes stay.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    let mut escaped = false;
    let mut may_open = true;
    text.split(move |letter| {
        if quoted {
            quoted = escaped || letter != '"';
            escaped = !escaped && letter == '\\';
            return false;
        }
        quoted = may_open && letter == '"';
        may_open = matches!(letter, ',' | '=') || (may_open && letter == ' ');
        letter == ','
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses() {
        assert_eq!("a".parse::<PassSpec>().unwrap(), PassSpec::new("a"));
        let expected = PassSpec::new("p/a").with("names", "x:0,y").with("n", 2);
        assert_eq!("p/a:names=x:0,y, n=2".parse::<PassSpec>().unwrap(), expected);
        let expected = PassSpec::new("a").with("names", r#""x,,k=\",y","z=1",5""#).with("n", 2);
        assert_eq!(r#"a:names="x,,k=\",y","z=1",5",n=2"#.parse::<PassSpec>().unwrap(), expected);
        for text in ["", ":n=1", "a:5"] {
            assert!(matches!(text.parse::<PassSpec>(), Err(Error::Syntax(_))), "{text}");
        }
    }
}
