//! Running passes on a model that is to be saved, and may later be opened without its plugins.

use tensorcell_ir::Module;
use tensorcell_sandbox::{Cancel, count_workers, with_enough_stack};

use super::fallback::{self, FallbackCalls};
use crate::{Error, Report, Schedule};

impl Schedule {
    /// Like [`run`](Self::run). It then records which plugins the model's operators come from, and adds the fallbacks
    /// of those operators in place of any older ones.
    pub fn run_for_saving(&self, module: &mut Module, cancel: &Cancel) -> Result<Report, Error> {
        let operators = &self.checking.operators;
        let warnings = operators.use_kernels(module);
        let calls = FallbackCalls::of(module);
        let mut report = self.run(module, cancel)?;
        calls.check(module)?;
        report.warnings.extend(warnings);
        let mut records = operators.current_records(module);
        let add_fallbacks = || fallback::add_all(module, &self.checking, &mut records, &mut report);
        with_enough_stack(|| count_workers(|| cancel.during(add_fallbacks)))?;
        module.header.set_plugin_records(&records);
        Ok(report)
    }
}
