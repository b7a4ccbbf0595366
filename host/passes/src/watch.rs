//! Looking at the model between passes.

use std::fmt;
use std::sync::Arc;

use tensorcell_ir::Module;

/// Shows the model after chosen passes and pipelines. A pass that repeats shows it again whenever it changes it.
#[derive(Clone, Default)]
pub struct Watch {
    pub(crate) names: Vec<String>,
    show: Option<Arc<Show>>,
}

type Show = dyn Fn(&str, &Module) + Send + Sync;

impl Watch {
    /// `show` is given one of `names`, and the model.
    pub fn new(names: Vec<String>, show: impl Fn(&str, &Module) + Send + Sync + 'static) -> Self {
        Self { names, show: Some(Arc::new(show)) }
    }

    pub(crate) fn after(&self, plugin: &str, name: &str, module: &Module) {
        let is_meant = |given: &&String| given.split_once('/').unwrap_or((plugin, given)) == (plugin, name);
        if let (Some(show), Some(given)) = (&self.show, self.names.iter().find(is_meant)) {
            show(given, module);
        }
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").field("names", &self.names).finish_non_exhaustive()
    }
}
