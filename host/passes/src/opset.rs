//! Converting the model to the opset that a pass is written for, with the standard pass that does it.

use tensorcell_ir::Module;
use tensorcell_sandbox::{Account, ErrorKind, Limits};

use crate::check::Checking;
use crate::rules::Rules;
use crate::schedule::Step;
use crate::step::workload;
use crate::{Error, PassReport, PassSpec, Schedule};

const CONVERT: &str = "convert-opset";

impl Step {
    /// Converts the module to the opset that this pass declares, and reports that in `report`. Returns whether the pass
    /// is to run: if none of its operators occurs at that opset, the module stays as it is.
    pub(crate) fn convert_first(
        &self,
        module: &mut Module,
        rules: &Rules,
        checking: &Checking,
        limits: Limits,
        report: &mut Option<PassReport>,
    ) -> Result<bool, Error> {
        let Some(opset) = self.opset.filter(|&opset| module.header.opsets.version("") != Some(opset)) else {
            return Ok(true);
        };
        let conversion = conversion(opset, limits)?;
        let plugin = conversion.plugin.manifest().name.clone();
        let mut entry = report.clone().unwrap_or(PassReport { plugin, pass: CONVERT.into(), ..PassReport::default() });
        // A conversion adds and removes operators, so only its result shows whether the pass has work.
        let original = (!self.operators.is_empty()).then(|| module.clone());
        match conversion.run(module, rules, checking, &mut Account::new(workload(module)), &mut entry) {
            Ok(_) => {}
            Err(Error::CannotConvert(_)) if !self.has_operators_in(module) => return Ok(false),
            Err(Error::CannotConvert(reason)) => {
                let pass = format!("plugin {}, pass {}", self.plugin.label(), self.name);
                return Err(Error::CannotConvert(format!("{pass}: it is written for opset {opset}; {reason}")));
            }
            Err(error) => return Err(error),
        }
        if let Some(original) = original.filter(|_| !self.has_operators_in(module)) {
            *module = original;
            return Ok(false);
        }
        entry.log.push(format!("pass {} is written for opset {opset}", self.name));
        *report = Some(entry);
        Ok(true)
    }

    fn has_operators_in(&self, module: &Module) -> bool {
        self.operators.is_empty() || self.operators.iter().any(|op| module.count(op) > 0)
    }

    /// The error for a conversion that the model does not allow, which is no failure of a plugin. The pass logs one
    /// line for each reason, since an error message is too short for them all.
    pub(crate) fn refused_conversion(&self, error: &ErrorKind, log: &[String]) -> Option<Error> {
        let ErrorKind::Failed(message) = error else { return None };
        let describe = || if log.is_empty() { message.clone() } else { format!("{message}: {}", log.join("; ")) };
        (self.is_standard && self.name == CONVERT).then(|| Error::CannotConvert(describe()))
    }
}

fn conversion(opset: i64, limits: Limits) -> Result<Step, Error> {
    let spec = PassSpec::new(CONVERT).with("to", opset);
    Ok(Schedule::new(&[], &[spec], &[], limits, None)?.steps.remove(0))
}
