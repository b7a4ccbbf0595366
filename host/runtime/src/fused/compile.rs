//! Machine code for the stretches of a loop whose members are all primitives.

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
use super::tiles::Shortcut;
use super::{Loop, Member};
use crate::program::Program;

pub(super) struct Compiled {
    /// In the order of the members. They point into `_memory`.
    pub shortcuts: Vec<Shortcut>,
    _memory: Mmap,
}

/// Only x86-64, which runs fresh code without a flush of the instruction cache.
static ISA: LazyLock<Option<OwnedTargetIsa>> = LazyLock::new(|| {
    cfg!(target_arch = "x86_64").then_some(())?;
    let mut flags = settings::builder();
    let verify = if cfg!(debug_assertions) { "true" } else { "false" };
    // Without optimisation, the operations are exactly those of the kernels.
    let settings = [("opt_level", "none"), ("enable_probestack", "true"), ("probestack_strategy", "inline")];
    settings.iter().chain(&[("enable_verifier", verify)]).try_for_each(|(name, value)| flags.set(name, value).ok())?;
    cranelift_native::builder().ok()?.finish(Flags::new(flags)).ok()
});

/// `None` if there is nothing to gain, or if this system lets no process make code. The kernels then do the work.
pub(super) fn compile(fused: &Loop, program: &Program) -> Option<Compiled> {
    let (mut code, mut entries) = (Vec::new(), Vec::new());
    for members in stretches(fused, program) {
        let isa = &**ISA.as_ref()?;
        let mut context = Context::for_function(lower(fused, program, members.clone(), isa.default_call_conv()));
        let compiled = context.compile(isa, &mut ControlPlane::default());
        debug_assert!(compiled.is_ok(), "{:?}", compiled.as_ref().err());
        // An old CPU rounds by a call into a library, which nothing here would link.
        let compiled = compiled.ok().filter(|compiled| compiled.buffer.relocs().is_empty())?;
        code.resize(code.len().next_multiple_of(ALIGNMENT), 0);
        entries.push((members, code.len()));
        code.extend_from_slice(compiled.code_buffer());
    }
    let mut memory = MmapMut::map_anon(Some(code.len()).filter(|&len| len > 0)?).ok()?;
    memory.copy_from_slice(&code);
    let memory = memory.make_exec().ok()?;
    let shortcut = |(members, entry): (_, usize)| {
        type Code = unsafe extern "C" fn(*const *mut u8, usize);
        // SAFETY: a function of this signature, in the platform's calling convention, starts there.
        Shortcut { members, code: unsafe { std::mem::transmute::<*const u8, Code>(memory[entry..].as_ptr()) } }
    };
    Some(Compiled { shortcuts: entries.into_iter().map(shortcut).collect(), _memory: memory })
}

/// The longest runs of members that can be compiled. One alone is left to its kernel, which is wider.
fn stretches(fused: &Loop, program: &Program) -> impl Iterator<Item = Range<usize>> {
    let can = |member: &Member| {
        let mut streams = member.operands.iter().flatten().chain([&member.result]);
        program.steps[member.step].instance.primitive.is_some()
            && streams.all(|&stream| matches!(fused.streams[stream].dtype, DType::F32 | DType::Bool))
    };
    let runs = fused.members.chunk_by(move |a, b| can(a) && can(b));
    runs.scan(0, |end, run| Some(std::mem::replace(end, *end + run.len())..*end)).filter(|run| run.len() > 1)
}
