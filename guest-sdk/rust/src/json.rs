//! The little JSON that a manifest needs. A library for it would double the size of a small plugin.

pub(crate) fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\0'..' ' => quoted += &format!("\\u{:04x}", c as u32),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

pub(crate) fn strings(texts: &[&str]) -> String {
    array(texts.iter().map(|text| quote(text)))
}

pub(crate) fn array(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(","))
}
