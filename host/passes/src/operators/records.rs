//! Keeps a model's [records](PluginRecord) true, and puts kernels back in place of their fallbacks.

use foldhash::{HashMap, HashSet};
use tensorcell_ir::{Module, NodeId, Op, PluginRecord};
use tensorcell_plugin::Plugin;

use super::Operators;

fn record_of(plugin: &Plugin, operator: Op) -> PluginRecord {
    let manifest = plugin.manifest();
    if plugin.sandbox().is_native() {
        PluginRecord::new(operator, &manifest.name, "", None)
    } else {
        PluginRecord::new(operator, &manifest.name, &manifest.version, Some(plugin.sha256()))
    }
}

/// Every node, those in subgraphs and functions included.
pub(super) fn all_nodes(module: &Module) -> impl Iterator<Item = NodeId> {
    (0..module.node_bound() as u32).map(NodeId).filter(|&node| module.node(node).is_ok())
}

impl Operators {
    /// Removes the fallbacks of these operators from a model, so that all their nodes use the kernels.
    ///
    /// Returns a warning for each plugin that differs from the one that the model was saved with. That is no error,
    /// since every rebuild changes a digest. Those who need one exact file pin it.
    pub fn use_kernels(&self, module: &mut Module) -> Vec<String> {
        let offered: HashMap<_, _> = self.offered().map(|(plugin, _, op)| (op, plugin)).collect();
        let mut records = Vec::from_iter(module.header.plugin_records());
        let functions = module.function_table();
        let mut kernels = HashMap::default();
        let mut warnings = Vec::new();
        let mut compared = HashSet::default();
        for record in &mut records {
            let Some(plugin) = offered.get(&record.operator) else { continue };
            let fallbacks = record.fallbacks.drain(..).filter(|function| functions.contains_key(function));
            kernels.extend(fallbacks.map(|function| (function, record.operator.clone())));
            let loaded = record_of(plugin, record.operator.clone());
            // Nothing can be compared with a Python function.
            let differs = record.sha256.is_some() && record.sha256 != loaded.sha256;
            if differs && compared.insert((record.sha256.clone(), plugin.sha256())) {
                warnings
                    .push(format!("{} now comes from {loaded}; the model was saved with {record}", loaded.operator));
            }
        }
        if !kernels.is_empty() {
            module.remove_functions(|function| kernels.contains_key(function));
            for node in Vec::from_iter(all_nodes(module)) {
                if let Some(operator) = kernels.get(&module[node].op) {
                    module.set_operator(node, operator.clone());
                }
            }
            module.header.set_plugin_records(&records);
        }
        warnings
    }

    /// The records that are true of a model whose nodes [use the kernels](Self::use_kernels): one for each of these
    /// operators that occurs, and those that it has of others. Fallbacks that nothing calls any more are removed.
    pub(super) fn current_records(&self, module: &mut Module) -> Vec<PluginRecord> {
        let offered: HashSet<_> = self.offered().map(|(.., op)| op).collect();
        let mut records = Vec::from_iter(module.header.plugin_records().filter(|it| !offered.contains(&it.operator)));
        let listed = records.iter().flat_map(|record| &record.fallbacks);
        let uncalled: HashSet<_> = listed.filter(|function| module.count(function) == 0).cloned().collect();
        module.remove_functions(|function| uncalled.contains(function));
        let functions = module.function_table();
        let needs_kernel = |op: &Op| module.count(op) > 0 && !functions.contains_key(op);
        records.retain_mut(|record| {
            record.fallbacks.retain(|function| functions.contains_key(function));
            !record.fallbacks.is_empty() || needs_kernel(&record.operator)
        });
        let used = self.offered().filter(|(.., op)| needs_kernel(op));
        records.extend(used.map(|(plugin, _, op)| record_of(plugin, op)));
        records
    }
}
