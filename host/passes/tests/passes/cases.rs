//! Each file in `tests/cases` is a line `# passes: NAME...`, a graph, a line `# expected` and the graph afterwards.
//!
//! `TENSORCELL_BLESS=1` rewrites what is expected. Blessed or not, both graphs must give the same results.

use std::fs;
use std::path::Path;

use tensorcell_authoring::{Case, Status};
use tensorcell_ir::{DType, Module, Tensor, text};
use tensorcell_ops::Registry;
use tensorcell_runtime::{Options, Session};

use crate::{parse, run};

#[test]
fn cases() {
    let folder = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases")).unwrap();
    let paths = Vec::from_iter(folder.map(|entry| entry.unwrap().path()));
    let faults =
        Vec::from_iter(paths.iter().filter_map(|path| Some(format!("{}: {}", path.display(), check(path).err()?))));
    assert!(!paths.is_empty() && faults.is_empty(), "{}", faults.join("\n"));
}

fn check(path: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let case = Case::read(path)?;
    let source = &case.given;
    let passes = case.header("passes").ok_or("no passes are named")?;
    let mut module = parse(source);
    run(&mut module, &[], passes)?;
    let found = text::print(&module);
    let bless = std::env::var_os("TENSORCELL_BLESS").is_some();
    let outcome = case.compare_or_bless(&found, bless, |expected| Ok(expected == found));
    if outcome.status == Status::Failed {
        return Err(format!("- expected, + found\n{}", outcome.details.join("\n")).into());
    }
    if let Some(pass) = run(&mut module, &[], passes)?.passes.iter().find(|pass| pass.changed()) {
        return Err(format!("a second run of {} changes it again", pass.pass).into());
    }
    if case.header("not run").is_some() {
        return Ok(());
    }
    same_results(&parse(source), &module)
}

pub fn same_results(before: &Module, after: &Module) -> Result<(), Box<dyn std::error::Error>> {
    for (before, after) in results(before)?.iter().zip(results(after)?) {
        let expected = before.to_f64s().unwrap();
        let found = after.to_f64s().unwrap();
        let largest = expected.iter().fold(1., |most, value| value.abs().max(most));
        if before.ty() != after.ty() || !expected.iter().zip(&found).all(|(a, b)| (a - b).abs() <= 1e-4 * largest) {
            return Err(format!("a result was {expected:?} and is now {found:?}").into());
        }
    }
    Ok(())
}

/// The outputs on signed inputs, with 3 for each dynamic dimension.
fn results(module: &Module) -> Result<Vec<Tensor>, tensorcell_runtime::Error> {
    let mut wave = (1..).map(|step| 2. * (1.7 * step as f32).sin());
    let inputs = module[Module::MAIN].inputs.iter().map(|&input| {
        let fact = &module[input].fact;
        let shape = Vec::from_iter(fact.dims().unwrap().iter().map(|dim| dim.known().unwrap_or(3) as usize));
        let tensor = match fact.dtype() {
            DType::Bool => Tensor::from_bytes(DType::Bool, &[], vec![1].into()),
            _ => Tensor::new(&shape, wave.by_ref().take(shape.iter().product()).collect()),
        };
        (module[input].name.as_str(), tensor.unwrap())
    });
    Session::new(module, Registry::standard(), Options::default())?.run(inputs)
}
