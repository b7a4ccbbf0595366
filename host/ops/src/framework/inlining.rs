//! Decides when a call of a model's function can be inlined, and inlines it.

use foldhash::HashMap;
use tensorcell_ir::{Error, Function, Module, NodeId, Op, Opsets};

use crate::is_unrevised;

/// A model's functions by operator: the index in the header, and the size including all callees.
pub struct Functions(HashMap<Op, (usize, Option<usize>)>);

impl Functions {
    /// Functions that each call the next twice grow exponentially. No real model comes near this.
    const MAX_EXPANSION: usize = 1 << 22;

    /// Indexes the module's functions.
    pub fn of(module: &Module) -> Self {
        let sizes = module.expanded_sizes();
        Self(module.function_table().into_iter().map(|(op, index)| (op, (index, sizes[index]))).collect())
    }

    /// Whether the model defines this operator.
    pub fn defines(&self, op: &Op) -> bool {
        self.0.contains_key(op)
    }

    /// The function that defines an operator, if there is one, unless inlining it would never end or be too large.
    pub fn get<'m>(&self, module: &'m Module, op: &Op) -> Option<Result<&'m Function, Error>> {
        let &(index, size) = self.0.get(op)?;
        Some(match size {
            None => Err(Error::Invalid("it calls itself, or a function that does".into())),
            Some(size) if size > Self::MAX_EXPANSION => Err(Self::too_large()),
            Some(_) => Ok(&module.header.functions[index]),
        })
    }

    /// About how many nodes inlining every call would add, as far as that is allowed.
    pub fn inlined_size(&self, module: &Module) -> usize {
        let nodes = module.graphs_within(Module::MAIN).into_iter().flat_map(|graph| module.nodes(graph));
        let sizes =
            nodes.filter_map(|node| self.0.get(&module[node].op)?.1).filter(|&size| size <= Self::MAX_EXPANSION);
        sizes.fold(0, usize::saturating_add).min(Self::MAX_EXPANSION)
    }

    fn too_large() -> Error {
        Error::Invalid(format!("it expands to over {} nodes", Self::MAX_EXPANSION))
    }

    /// Adds to `imports` the opset that an inlined node needs. Fails if that conflicts with the model's opsets.
    pub fn admit(&self, module: &Module, function: &Function, node: NodeId, imports: &mut Opsets) -> Result<(), Error> {
        // A graph that the call passes in is written for the model's versions.
        let op = &module[node].op;
        let is_callers = module.encloses(Module::MAIN, module[node].graph);
        match (function.opsets.version(&op.domain).filter(|_| !is_callers), imports.version(&op.domain)) {
            (Some(own), None) => imports.0.push((op.domain.clone(), own)),
            (Some(own), Some(ours)) if !self.defines(op) && !is_unrevised(op, own, ours) => {
                let why = format!("its {op} is of opset {own}, and may mean something else in the model's {ours}");
                return Err(Error::Invalid(why));
            }
            _ => {}
        }
        Ok(())
    }

    /// Inlines every call that a run could reach. The error names a function that cannot be, and says why.
    pub fn inline_all(&self, module: &mut Module) -> Result<(), (Op, Error)> {
        let nodes = module.graphs_within(Module::MAIN).into_iter().flat_map(|graph| module.nodes(graph));
        let mut calls = Vec::from_iter(nodes);
        let mut room = Self::MAX_EXPANSION;
        while let Some(call) = calls.pop() {
            // A call within a graph that was passed to another call goes with that call.
            let Some(op) = module.node(call).ok().map(|node| node.op.clone()) else { continue };
            let Some(function) = self.get(module, &op).map(|function| function.cloned()) else { continue };
            let first = module.node_bound() as u32;
            let mut imports = module.header.opsets.clone();
            let inlined = function.and_then(|function| {
                for node in module.expansion(call, &function) {
                    room = room.checked_sub(1).ok_or_else(Self::too_large)?;
                    self.admit(module, &function, node?, &mut imports)?;
                }
                module.inline_call(call, &function)
            });
            inlined.map_err(|error| (op, error))?;
            module.header.opsets = imports;
            calls.extend((first..module.node_bound() as u32).map(NodeId));
        }
        Ok(())
    }
}
