//! The part of a model between named values.

use tensorcell_sdk::{Graph, Result, Value, find_value, log, option, prune_functions};

pub fn extract(graph: Graph) -> Result {
    if !graph.is_main() {
        return Ok(());
    }
    let inputs = values("inputs")?;
    let outputs = values("outputs")?;
    if inputs.is_empty() && outputs.is_empty() {
        return Err("name the values to cut at, as in extract:inputs=a,b,outputs=c".into());
    }
    tensorcell_sdk::extract(&inputs, &if outputs.is_empty() { graph.outputs() } else { outputs })?;
    prune_functions();
    for kept in graph.inputs().into_iter().skip(inputs.len()).filter(|kept| !inputs.is_empty() && !kept.has_default()) {
        log!("input \"{}\" stays, since the outputs need it", kept.name());
    }
    Ok(())
}

/// The values that an option names. One name that holds commas needs no quotes if its pieces name nothing.
fn values(key: &str) -> Result<Vec<Value>> {
    let text: String = option(key);
    let hint = if text.contains(',') { "; a name with a comma goes in double quotes" } else { "" };
    let find = |name: &String| find_value(name).ok_or_else(|| format!("the main graph has no value \"{name}\"{hint}"));
    let listed = names(&text).iter().map(find).collect::<std::result::Result<_, _>>();
    Ok(listed.or_else(|missing| find_value(&text).map(|whole| vec![whole]).ok_or(missing))?)
}

/// Splits at commas, and trims. Within a name that starts with a double quote, only `\` and `"` are special.
fn names(mut text: &str) -> Vec<String> {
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
