//! The WIT interface `measure`.

use std::sync::Arc;

use tensorcell_sandbox::{Account, Budget, HostResult, Meter, Metered, RelativeMeter};

use crate::check::{Checking, Ranges};
use crate::editor::{Editor, FUEL_PER_VISIT};
use crate::wit;

/// The settings for running the model on a pass's behalf, and the ranges that were measured.
pub(crate) struct Measurement {
    pub checking: Checking,
    budget: Budget,
    /// The plugin's account, which is charged for the runs.
    pub account: Account,
    pub ranges: Option<Ranges>,
}

impl Measurement {
    pub fn new(checking: &Checking, budget: Budget, account: Account) -> Self {
        Self { checking: checking.clone(), budget, account, ranges: None }
    }
}

impl wit::measure::Host for Metered<'_, Editor> {
    fn model_runs(&mut self) -> HostResult<bool> {
        Ok(self.host.ranges(self.meter)?.gap.is_none())
    }

    fn value_ranges(&mut self, values: Vec<u32>) -> HostResult<Vec<Option<(f64, f64)>>> {
        self.meter.charge_each(values.len(), FUEL_PER_VISIT)?;
        let values = values.into_iter().map(|value| self.host.value(value)).collect::<HostResult<Vec<_>>>()?;
        let ranges = self.host.ranges(self.meter)?;
        Ok(Vec::from_iter(values.into_iter().map(|value| ranges.get(value))))
    }
}

impl Editor {
    /// The model runs once for a pass, as it was when the pass began, and under the limits of the numeric check.
    fn ranges(&mut self, meter: &mut Meter) -> HostResult<&Ranges> {
        let measurement = &mut self.measurement;
        if measurement.ranges.is_none() {
            let check_meter = Arc::new(RelativeMeter::new(measurement.budget, &measurement.account));
            let ranges = meter.untimed(|| {
                let mut original = self.module.clone();
                original.rollback();
                measurement.checking.measure(&original, &check_meter)
            });
            check_meter.stopped().map_or(Ok(()), Err)?;
            check_meter.charge_to(&mut measurement.account);
            measurement.ranges = Some(ranges);
        }
        Ok(measurement.ranges.as_ref().expect("it was just set"))
    }
}
