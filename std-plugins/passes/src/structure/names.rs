//! Options that list names.

use tensorcell_sdk::{Result, Value, find_value, option};

/// The values that an option names. One name that holds commas needs no quotes if its pieces name nothing.
pub fn values(key: &str) -> Result<Vec<Value>> {
    let text: String = option(key);
    let hint = if text.contains(',') { "; a name with a comma goes in double quotes" } else { "" };
    let find = |name: &String| find_value(name).ok_or_else(|| format!("the main graph has no value \"{name}\"{hint}"));
    let listed = names(&text).iter().map(find).collect::<std::result::Result<_, _>>();
    Ok(listed.or_else(|missing| find_value(&text).map(|whole| vec![whole]).ok_or(missing))?)
}

/// Splits at commas, and trims. Within a name that starts with a double quote, only `\` and `"` are special.
pub fn names(mut text: &str) -> Vec<String> {
    let mut names = Vec::new();
    loop {
        text = text.trim_start_matches([' ', ',']);
        if let Some(quoted) = text.strip_prefix('"') {
            let mut name = String::new();
            let mut rest = quoted.chars();
            while let Some(letter) = rest.next().filter(|&letter| letter != '"') {
                name.extend(if letter == '\\' { rest.next() } else { Some(letter) });
            }
            names.push(name);
            text = rest.as_str();
        } else if text.is_empty() {
            return names;
        } else {
            let (name, rest) = text.split_once(',').unwrap_or((text, ""));
            names.push(name.trim_end_matches(' ').to_owned());
            text = rest;
        }
    }
}
