//! A model file is either refused, or loads as a well-formed module that passes through type inference and round-trips.

use std::collections::BTreeMap;
use std::fs;

use tensorcell_formats::{SaveOptions, onnx};
use tensorcell_ir::text::{parse, print};
use tensorcell_ir::{Bytes, Module, ValueId};
use tensorcell_ops::Registry;

use crate::{small_module, split_at_nul};

pub fn onnx(data: &[u8]) -> bool {
    let Ok(module) = onnx::from_bytes(&Bytes::copy_from_slice(data)) else { return false };
    let saved = Bytes::from(onnx::to_bytes(&module).unwrap());
    let loaded = onnx::from_bytes(&saved).unwrap();
    // Saving names every unnamed graph, and declares the type of each output that has a generated name.
    let unnamed = |module| print(module).replace("graph graph (", "graph (");
    if !["(_", " _"].iter().any(|generated| unnamed(&module).contains(generated)) {
        assert_eq!(unnamed(&loaded), unnamed(&module));
    }
    assert_eq!(onnx::to_bytes(&loaded).unwrap(), saved);
    check_module(module)
}

pub fn text(data: &[u8]) -> bool {
    let Some(module) = small_module(data) else { return false };
    if let Ok(saved) = onnx::to_bytes(&module) {
        onnx::from_bytes(&saved.into()).unwrap();
    }
    check_module(module)
}

/// The input is a symbol, a zero byte, and a parameter file.
pub fn mxnet(data: &[u8]) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let (symbol, params) = split_at_nul(data);
    let [path, copy] = ["a-symbol.json", "b-symbol.json"].map(|name| folder.path().join(name));
    fs::write(&path, symbol).unwrap();
    if !params.is_empty() {
        fs::write(folder.path().join("a-0000.params"), params).unwrap();
    }
    let Ok((module, origin)) = tensorcell_formats::load(&path) else { return false };
    tensorcell_formats::save(&module, &origin, &copy, &SaveOptions::default()).unwrap();
    // The first save puts the nodes in MXNet's order. After that, their order and generated names are stable.
    let (loaded, origin) = tensorcell_formats::load(&copy).unwrap();
    let weights = |module: &Module| {
        let weight = |id: ValueId| (module[id].name.clone(), module.constant(id).cloned());
        BTreeMap::from_iter(module.weights(Module::MAIN).map(weight))
    };
    assert_eq!(weights(&loaded), weights(&module));
    assert_eq!(loaded.nodes(Module::MAIN).count(), module.nodes(Module::MAIN).count());
    tensorcell_formats::save(&loaded, &origin, &copy, &SaveOptions::default()).unwrap();
    assert_eq!(print(&tensorcell_formats::load(&copy).unwrap().0), print(&loaded));
    check_module(module)
}

pub fn check_module(mut module: Module) -> bool {
    module.verify().unwrap();
    let printed = print(&module);
    let parsed = parse(&printed).unwrap_or_else(|error| panic!("{error}\n{printed}"));
    // The text form gives a version to each domain that lacks one, and the module's imports to a function without any.
    if module.op_counts().iter().all(|(op, _)| module.header.opsets.version(&op.domain).is_some())
        && module.header.functions.iter().all(|function| !function.opsets.0.is_empty())
    {
        assert_eq!(print(&parsed), printed);
    }
    module.infer(Registry::standard());
    true
}
