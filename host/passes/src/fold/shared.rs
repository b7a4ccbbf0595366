//! Deferred tensors of which many nodes each take a small part, as slices do. Each node would compute all of one.

use std::collections::VecDeque;

use tensorcell_ir::{NodeId, Tensor};
use tensorcell_sandbox::HostResult;

use super::Folder;
use super::expression::result_size;

/// So many nodes may each compute an input for themselves.
const MAX_READERS: usize = 4;
/// Nodes may take turns between so many tensors, as the steps of an unrolled loop do.
const MAX_LOADED: usize = 4;

/// The deferred tensors that were loaded last, each with its elements.
#[derive(Default)]
pub(super) struct SharedInputs(VecDeque<(Tensor, Tensor)>);

impl SharedInputs {
    pub fn byte_size(&self) -> usize {
        self.0.iter().map(|(_, loaded)| loaded.byte_size()).sum()
    }
}

impl Folder<'_> {
    /// The elements of a node's input at `index`, if it is such a tensor and fits beside the `held` bytes.
    pub(super) fn load_shared(
        &mut self,
        node: NodeId,
        index: usize,
        tensor: &Tensor,
        held: usize,
    ) -> HostResult<Option<Tensor>> {
        let module = self.module();
        let takes_a_part = || result_size(module, node).is_some_and(|bytes| bytes < tensor.byte_size() / 2);
        if !tensor.is_deferred() || !takes_a_part() {
            return Ok(None);
        }
        if let Some((_, loaded)) = self.shared.0.iter().find(|(deferred, _)| deferred.shares_data(tensor)) {
            return Ok(loaded.reshaped(tensor.shape()).ok());
        }
        let readers = module[node].inputs[index].map_or(0, |input| module[input].uses.len());
        if readers <= MAX_READERS || !self.can_afford(tensor.effort().work) {
            return Ok(None);
        }
        if self.shared.0.len() == MAX_LOADED {
            self.shared.0.pop_front();
        }
        // Half of the memory stays for the nodes themselves.
        let memory = [tensor.byte_size(), tensor.effort().memory, held, self.shared.byte_size()];
        if memory.into_iter().fold(0, usize::saturating_add) as u64 > self.meter.memory_left() / 2 {
            return Ok(None);
        }
        let loaded = tensorcell_arrays::load(self.meter, tensor)?;
        self.shared.0.push_back((tensor.clone(), loaded.clone()));
        Ok(Some(loaded))
    }
}
