//! Observing the model between passes.

use std::fmt;
use std::sync::Arc;

use tensorcell_ir::Module;

/// A callback that receives the model after chosen passes and pipelines. For a pass that repeats, it is called after
/// each run that changes the model.
#[derive(Clone, Default)]
pub struct PassObserver {
    pub(crate) names: Vec<String>,
    callback: Option<Arc<Callback>>,
}

type Callback = dyn Fn(&str, &Module) + Send + Sync;

impl PassObserver {
    /// `callback` receives one of `names`, and the model after it.
    pub fn new(names: Vec<String>, callback: impl Fn(&str, &Module) + Send + Sync + 'static) -> Self {
        Self { names, callback: Some(Arc::new(callback)) }
    }

    pub(crate) fn after(&self, plugin: &str, name: &str, module: &Module) {
        let matches_name = |given: &&String| given.split_once('/').unwrap_or((plugin, given)) == (plugin, name);
        if let (Some(callback), Some(given)) = (&self.callback, self.names.iter().find(matches_name)) {
            callback(given, module);
        }
    }
}

impl fmt::Debug for PassObserver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PassObserver").field("names", &self.names).finish_non_exhaustive()
    }
}
