//! Models and tensors from the granted folder.

use std::path::{Path, PathBuf};

use foldhash::HashSet;
use tensorcell_ir::{Header, Module};
use tensorcell_sandbox::{GrantedFile, HostResult, Meter, Metered, Workload};

use super::copies::charge_node;
use crate::editor::{Editor, FUEL_PER_EDIT};
use crate::imports::data::{charge_kept, text};
use crate::imports::edit::{MAX_OPSETS, VALUE_BYTES, at_most};
use crate::step::workload;

/// The files that a pass has loaded.
#[derive(Default)]
pub(crate) struct LoadedFiles(HashSet<PathBuf>);

impl LoadedFiles {
    /// Whether the file is new input, which the default limits grow with. One that the pass may have written is not.
    fn is_new(&mut self, file: &GrantedFile) -> bool {
        self.0.insert(file.path.clone()) && !file.is_writable
    }
}

/// Has `load` read the file at a guest's path. The inner error is the guest's to handle.
pub(super) fn with_file<T>(
    host: &mut Metered<'_, Editor>,
    path: &str,
    load: fn(&mut Editor, &mut Meter, &GrantedFile) -> HostResult<Result<T, String>>,
) -> HostResult<Result<T, String>> {
    if Path::new(path).has_root() {
        return Ok(Err(format!("cannot read {path}: give its path relative to the granted folder")));
    }
    match host.granted_file(path)? {
        Ok(file) => Ok(load(host.host, host.meter, &file)?.map_err(|why| format!("cannot load {path}: {why}"))),
        Err(refusal) => Ok(Err(refusal)),
    }
}

pub(super) fn load_model(
    editor: &mut Editor,
    meter: &mut Meter,
    file: &GrantedFile,
) -> HostResult<Result<u32, String>> {
    let is_new = editor.loaded_files.is_new(file);
    if !is_new {
        meter.charge(file.size)?;
    }
    let formats = editor.formats()?;
    let load = || formats.load_model(file, editor.module.header.opsets.version(""));
    let other = match if is_new { meter.untimed(load) } else { load() } {
        Ok(other) => other,
        Err(why) => return Ok(Err(why)),
    };
    if is_new {
        meter.extend(workload(&other));
    }
    meter.allocate(other.weight_bytes())?;
    for graph in other.graphs_within(Module::MAIN) {
        charge_kept(meter, VALUE_BYTES * (1 + other[graph].inputs.len() + other.weights(graph).count()))?;
        other.nodes(graph).try_for_each(|node| charge_node(meter, &other, node))?;
    }
    let graph = editor.module.import_model(&other);
    at_most(editor.module.header.opsets.0.len(), MAX_OPSETS, "imported domains")?;
    let header = &editor.module.header;
    meter.charge_each(header.metadata.len() + other.header.metadata.len(), FUEL_PER_EDIT)?;
    editor.outdated = true;
    if graph.is_ok() {
        add_plugin_records(&mut editor.module.header, &other.header);
    }
    Ok(graph.map(|graph| graph.0).map_err(|error| error.to_string()))
}

/// The other model's operators still need their plugins. Those with a fallback were inlined.
fn add_plugin_records(header: &mut Header, other: &Header) {
    let mut records = Vec::from_iter(header.plugin_records());
    let known = HashSet::from_iter(records.iter().map(|record| record.operator.clone()));
    records.extend(other.plugin_records().filter(|it| it.fallbacks.is_empty() && !known.contains(&it.operator)));
    header.set_plugin_records(&records);
}

pub(super) fn load_arrays(
    editor: &mut Editor,
    meter: &mut Meter,
    file: &GrantedFile,
) -> HostResult<Result<Vec<(String, u64)>, String>> {
    if editor.loaded_files.is_new(file) {
        meter.extend(Workload { bytes: file.size, ..Workload::default() });
    }
    meter.charge(file.size)?;
    let room = usize::try_from(meter.memory_left()).unwrap_or(usize::MAX);
    let tensors = match editor.formats()?.load_tensors(file, room) {
        Ok(tensors) => tensors,
        Err(why) => return Ok(Err(why)),
    };
    let mut arrays = Vec::new();
    for (name, tensor) in tensors {
        meter.charge(FUEL_PER_EDIT)?;
        meter.allocate(tensor.byte_size())?;
        let name = text(meter, &name)?;
        let mut context = editor.arrays.with(meter);
        let array = context.weight(&tensor)?;
        arrays.push((name, context.insert(array)?));
    }
    Ok(Ok(arrays))
}
