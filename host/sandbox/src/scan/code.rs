//! Estimates the cost of compiling one function.
//!
//! Each branch, and each access that is checked, ends a block. The compiler's cost is linear in those, plus a share for
//! each variable that may be live in each block, plus much more for each that needs a phi where branches join.

use wasmparser::{FuncValidator, FunctionBody, ModuleArity, Operator, ValidatorResources};

use super::{Cost, KB, at_most, invalid};
use crate::ErrorKind;

const MAX_BYTES: u64 = 2 << 20;
const MAX_LOCALS: u64 = 20_000;
const MAX_BLOCK_DEPTH: u64 = 10_000;
/// Time grows with the cube of this depth.
const MAX_LOOP_DEPTH: u64 = 100;

pub(super) const PER_BLOCK: Cost = 10 * KB;
pub(super) const PER_OPERAND: Cost = KB;
const PER_FUNCTION: Cost = 20 * KB;
const PER_INSTRUCTION: Cost = 300;
const PER_LIVE_VARIABLE: Cost = 4;
const PER_LOCAL_AT_JOIN: Cost = 24;
const PER_PHI: Cost = 800;

/// A block, a loop or an `if` that is still open.
struct Label {
    is_loop: bool,
    /// The branches to it so far.
    branches: u64,
    /// The assignments to locals before it began.
    assignments_before: u64,
}

#[derive(Default)]
struct Counts {
    linear: Cost,
    blocks: u64,
    branches: u64,
    phis: u64,
    assignments: u64,
    global_accesses: u64,
    /// Results of arithmetic, which the optimiser may keep for a later use. In a loop, whose start they may move to,
    /// each counts four times.
    results: u64,
}

/// Validates a function, unless its cost exceeds `limit` first.
pub(super) fn cost(
    mut validator: FuncValidator<ValidatorResources>,
    body: &FunctionBody,
    globals: u64,
    limit: Cost,
) -> Result<Cost, ErrorKind> {
    at_most(body.as_bytes().len() as u64, MAX_BYTES, "bytes in one function")?;
    let arity = |(parameters, results): (u32, u32)| u64::from(parameters + results);
    let own = validator.type_index_of_function(validator.index()).and_then(|ty| validator.sub_type_at(ty));
    let own = own.and_then(|ty| validator.sub_type_arity(ty)).map_or(0, arity);
    validator.read_locals(&mut body.get_binary_reader()).map_err(invalid)?;
    let locals = u64::from(validator.len_locals());
    at_most(locals, MAX_LOCALS, "locals in one function")?;

    let mut counts = Counts { linear: PER_FUNCTION + own * PER_OPERAND + locals * 32, ..Counts::default() };
    let mut labels = vec![Label { is_loop: false, branches: 0, assignments_before: 0 }];
    let mut loops = 0;
    let mut max_stack_height = 0;
    for item in body.get_operators_reader().map_err(invalid)?.into_iter_with_offsets() {
        let (operator, offset) = item.map_err(invalid)?;
        let operands = operator.operator_arity(&validator).map_or(0, arity);
        let mut branch = |depth: u32| {
            labels.iter_mut().nth_back(depth as usize).into_iter().for_each(|label| label.branches += 1);
            counts.linear += PER_INSTRUCTION + operands.saturating_sub(3) * PER_OPERAND;
        };
        match &operator {
            Operator::Br { relative_depth }
            | Operator::BrIf { relative_depth }
            | Operator::BrOnNull { relative_depth }
            | Operator::BrOnNonNull { relative_depth } => branch(*relative_depth),
            Operator::BrTable { targets } => targets.targets().flatten().chain([targets.default()]).for_each(branch),
            Operator::Block { .. } | Operator::Loop { .. } | Operator::If { .. } | Operator::TryTable { .. } => {
                let is_loop = matches!(operator, Operator::Loop { .. });
                let branches = matches!(operator, Operator::If { .. }).into();
                labels.push(Label { is_loop, branches, assignments_before: counts.assignments });
                loops += u64::from(is_loop);
                at_most(labels.len() as u64 - 1, MAX_BLOCK_DEPTH, "levels of nested blocks")?;
                at_most(loops, MAX_LOOP_DEPTH, "levels of nested loops")?;
            }
            Operator::End => {
                if let Some(Label { is_loop, branches, assignments_before }) = labels.pop() {
                    loops -= u64::from(is_loop);
                    let predecessors = if branches == 0 { 0 } else { branches + 1 };
                    counts.branches += predecessors;
                    counts.phis += predecessors * locals.min(counts.assignments - assignments_before);
                }
            }
            Operator::LocalSet { .. } | Operator::LocalTee { .. } => counts.assignments += 1,
            Operator::GlobalGet { .. } | Operator::GlobalSet { .. } => counts.global_accesses += 1,
            _ => {}
        }
        let code = &body.as_bytes()[offset - body.range().start..];
        if let [0x45..=0xc4 | 0xfd, ..] = code {
            counts.results += if loops > 0 { 4 } else { 1 };
        }
        counts.blocks += blocks(code);
        counts.linear += PER_INSTRUCTION + operands.saturating_sub(3) * PER_OPERAND;
        if counts.linear > limit {
            return Ok(counts.linear);
        }
        validator.op(offset, &operator).map_err(invalid)?;
        max_stack_height = max_stack_height.max(validator.operand_stack_height().into());
    }
    let Counts { linear, blocks, branches, phis, global_accesses, results, .. } = counts;
    let variables = locals + max_stack_height + globals.min(global_accesses) + results / 8;
    Ok(linear
        + blocks * (PER_BLOCK + variables * PER_LIVE_VARIABLE)
        + branches * locals * PER_LOCAL_AT_JOIN
        + phis * PER_PHI)
}

/// About how many blocks the instruction at the start of `code` becomes.
fn blocks(code: &[u8]) -> u64 {
    match code {
        // table.init and table.copy
        [0xfc, 12 | 14, ..] => 13,
        // Indirect calls, access to tables, the other bulk operations and conversions that can trap.
        [0x11 | 0x13..=0x15 | 0x25 | 0x26 | 0xa8..=0xab | 0xae..=0xb1, ..] | [0xfc, 8..=0xff, ..] => 4,
        // A loop checks fuel and time.
        [0x03, ..] => 3,
        // Other control, access to memory, divisions and vectors.
        [0x00 | 0x04 | 0x0c..=0x10 | 0x12 | 0x28..=0x40 | 0x6d..=0x70 | 0x7f..=0x82 | 0xd2..=0xff, ..] => 1,
        _ => 0,
    }
}
