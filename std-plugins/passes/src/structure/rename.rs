//! Gives values of the main graph other names.

use tensorcell_sdk::{Graph, Result, option};

use super::names::{names, values};

pub fn rename(graph: Graph) -> Result {
    if !graph.is_main() {
        return Ok(());
    }
    let old = values("from")?;
    let new = names(&option::<String>("to"));
    if old.is_empty() || old.len() != new.len() || new.iter().any(String::is_empty) {
        return Err("give one new name for each old one, as in rename:from=a,b,to=x,y".into());
    }
    if let Some(twice) = new.iter().enumerate().find(|(index, name)| new[..*index].contains(name)) {
        return Err(format!("two values cannot both be named \"{}\"", twice.1).into());
    }
    for (value, name) in old.into_iter().zip(new) {
        value.set_name(&name);
    }
    Ok(())
}
