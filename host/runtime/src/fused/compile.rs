//! Compiles segments of a fused loop to machine code. A segment is a run of consecutive members that are all
//! primitives.

use std::ops::Range;
use std::sync::LazyLock;

use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable, Flags};
use memmap2::{Mmap, MmapMut};
use tensorcell_ir::DType;
use tensorcell_ops::ALIGNMENT;

use super::lower::lower;
use super::tiles::CompiledSegment;
use super::{Loop, Member};
use crate::program::Program;

pub(super) struct Compiled {
    /// In the order of the members. They point into `_memory`.
    pub segments: Vec<CompiledSegment>,
    _memory: Mmap,
}

/// Only x86-64 is supported, because it can run new code without an instruction-cache flush.
static ISA: LazyLock<Option<OwnedTargetIsa>> = LazyLock::new(|| {
    if !cfg!(target_arch = "x86_64") {
        return None;
    }
    let mut flags = settings::builder();
    let verify = if cfg!(debug_assertions) { "true" } else { "false" };
    // Without optimisation, the operations are exactly those of the kernels.
    let settings = [("opt_level", "none"), ("enable_probestack", "true"), ("probestack_strategy", "inline")];
    for (name, value) in settings.into_iter().chain([("enable_verifier", verify)]) {
        flags.set(name, value).ok()?;
    }
    cranelift_native::builder().ok()?.finish(Flags::new(flags)).ok()
});

/// `None` if no segment can be compiled, or if the system forbids executable memory. The kernels then do the work.
pub(super) fn compile(fused: &Loop, program: &Program) -> Option<Compiled> {
    let mut code = Vec::new();
    let mut entries = Vec::new();
    for members in compilable_ranges(fused, program) {
        let isa = &**ISA.as_ref()?;
        let mut context = Context::for_function(lower(fused, program, members.clone(), isa.default_call_conv()));
        let compiled = context.compile(isa, &mut ControlPlane::default());
        debug_assert!(compiled.is_ok(), "{:?}", compiled.as_ref().err());
        // On an old CPU, rounding compiles to a library call, which nothing here can link.
        let compiled = compiled.ok().filter(|compiled| compiled.buffer.relocs().is_empty())?;
        code.resize(code.len().next_multiple_of(ALIGNMENT), 0);
        entries.push((members, code.len()));
        code.extend_from_slice(compiled.code_buffer());
    }
    let mut memory = MmapMut::map_anon(Some(code.len()).filter(|&len| len > 0)?).ok()?;
    memory.copy_from_slice(&code);
    let memory = memory.make_exec().ok()?;
    let segment = |(members, entry): (_, usize)| {
        type Code = unsafe extern "C" fn(*const *mut u8, usize);
        // SAFETY: a function of this signature, in the platform's calling convention, starts there.
        CompiledSegment { members, code: unsafe { std::mem::transmute::<*const u8, Code>(memory[entry..].as_ptr()) } }
    };
    Some(Compiled { segments: entries.into_iter().map(segment).collect(), _memory: memory })
}

/// The maximal runs of members that can be compiled. A single member is left to its kernel, which uses wider vectors.
fn compilable_ranges(fused: &Loop, program: &Program) -> Vec<Range<usize>> {
    let is_compilable = |member: &Member| {
        let mut streams = member.operands.iter().flatten().chain([&member.result]);
        program.steps[member.step].instance.primitive.is_some()
            && streams.all(|&stream| matches!(fused.streams[stream].dtype, DType::F32 | DType::Bool))
    };
    let mut ranges = Vec::new();
    let mut start = 0;
    for run in fused.members.chunk_by(|a, b| is_compilable(a) && is_compilable(b)) {
        if run.len() > 1 {
            ranges.push(start..start + run.len());
        }
        start += run.len();
    }
    ranges
}
