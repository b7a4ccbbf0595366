//! The plugins that a model says that it was saved with.

use std::collections::BTreeMap;

use tensorcell_base::{Setting, message};
use tensorcell_ir::{Module, PluginRecord};

use crate::{Model, RunError};

impl Model {
    /// For each of its operators that came from a plugin, which plugin that was. Nothing is loaded because of this.
    pub fn plugins(&self) -> Vec<PluginRecord> {
        self.module.header.plugin_records().collect()
    }
}

/// Names the plugin of each missing operator that the model has a record of. The runtime knows nothing of plugins.
pub(crate) fn quote(mut error: RunError, module: &Module) -> RunError {
    let RunError::Unsupported(missing) = &mut error else { return error };
    let reworded = module.header.plugin_records().map(|record| {
        let name = record.operator.to_string().escape_debug().to_string();
        let quoted = message![format!("{name} (from {record}; load it with "), Setting::Plugins, ")"];
        (RunError::custom_operator(name), quoted)
    });
    let mut reworded = BTreeMap::from_iter(reworded);
    for entry in missing {
        if let Some(quoted) = reworded.remove(entry) {
            *entry = quoted;
        }
    }
    error
}

#[test]
fn the_error_for_a_missing_operator_quotes_its_record() {
    let digest = "0123456789abcdef".repeat(4);
    let text = format!(
        r#"metadata tensorcell.operator.acme.Frob = "plugin=acme sha256={digest} version=1.2 beta"
        graph (x: f32[2]) -> (y) {{ y = acme.Frob(x) }}"#
    );
    let error = crate::Session::new(Model::from_text(&text).unwrap()).err().unwrap().to_string();
    let expected = format!("acme.Frob (from plugin acme 1.2 beta, sha256:{digest}; load it with Passes::plugins");
    assert!(error.contains(&expected), "{error}");
}
