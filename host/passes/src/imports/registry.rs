//! The WIT interface `registry`: the traits and costs of operators.

use tensorcell_ir::Op;
use tensorcell_sandbox::{HostResult, Metered};

use super::data::{attribute_size, text};
use crate::editor::{Editor, FUEL_PER_EDIT, FUEL_PER_VISIT};
use crate::rules::version;
use crate::wit;

impl wit::registry::Host for Metered<'_, Editor> {
    fn operator_traits(&mut self, domain: String, op: String) -> HostResult<Vec<String>> {
        let Editor { module, rules, .. } = &*self.host;
        self.meter.charge_each(module.header.opsets.0.len() + domain.len() + op.len(), FUEL_PER_VISIT)?;
        let op = Op::new(&domain, &op);
        rules.traits(&op, version(module, &op)).names().map(|name| text(self.meter, name)).collect()
    }

    fn node_cost(&mut self, node: u32) -> HostResult<Option<(u64, u64)>> {
        let id = self.host.node(node)?;
        self.host.refresh_if_outdated(self.meter)?;
        let Editor { module, rules, .. } = &*self.host;
        let node = &module[id];
        self.meter.charge_each(1 + node.inputs.len() + node.outputs.len(), FUEL_PER_EDIT)?;
        self.meter.charge_each(node.attributes.0.iter().map(|attribute| attribute_size(&attribute.value)).sum(), 1)?;
        Ok(rules.node_cost(module, id).map(|cost| (cost.elements, cost.operations)))
    }
}
