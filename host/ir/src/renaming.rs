//! Settles the clashes between names that edits have given and those that were there.

use foldhash::{HashMap, HashSet};

use crate::{Error, Module, Name, NodeId, ValueId};

impl Module {
    /// Leaves each of these names, within the main graph or one function, to the last of these values that has it. It
    /// fails if that takes the name of an input or an output of the model.
    pub fn claim_value_names(&mut self, claimants: &[ValueId]) -> Result<(), Error> {
        let key = |module: &Self, id: ValueId| (module.root_of(module[id].graph), module[id].name.clone());
        let named = claimants.iter().filter(|&&id| self.value(id).is_ok_and(|value| !value.name.is_empty()));
        let owners = HashMap::from_iter(named.map(|&id| (key(self, id), id)));
        let ports = HashSet::from_iter(self[Self::MAIN].inputs.iter().chain(&self[Self::MAIN].outputs).copied());
        for id in (0..self.value_bound() as u32).map(ValueId) {
            if self[id].alive && owners.get(&key(self, id)).is_some_and(|&owner| owner != id) {
                if ports.contains(&id) {
                    return Err(Error::NameTaken(self[id].name.to_string()));
                }
                self.values[id].name = Name::default();
            }
        }
        Ok(())
    }

    /// The same for nodes.
    pub fn claim_node_names(&mut self, claimants: &[NodeId]) {
        let key = |module: &Self, id: NodeId| (module.root_of(module[id].graph), module[id].name.clone());
        let named = claimants.iter().filter(|&&id| self.node(id).is_ok_and(|node| !node.name.is_empty()));
        let owners = HashMap::from_iter(named.map(|&id| (key(self, id), id)));
        for id in (0..self.node_bound() as u32).map(NodeId) {
            if self[id].alive && owners.get(&key(self, id)).is_some_and(|&owner| owner != id) {
                self.nodes[id].name = Name::default();
            }
        }
    }
}
