//! Wraps core modules built with wit-bindgen as components: `tensorcell-componentize MODULE COMPONENT`.

#![forbid(unsafe_code)]

use std::{env, fs};

use anyhow::{Context, Result, bail};

fn main() -> Result<()> {
    let paths = Vec::from_iter(env::args().skip(1));
    let [from, to] = &paths[..] else { bail!("usage: tensorcell-componentize MODULE COMPONENT") };
    let module = fs::read(from).with_context(|| format!("cannot read {from}"))?;
    let component = wit_component::ComponentEncoder::default().validate(true).module(&module)?.encode()?;
    fs::write(to, component).with_context(|| format!("cannot write {to}"))
}
