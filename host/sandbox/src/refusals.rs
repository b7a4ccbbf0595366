//! The WIT interface `refusals`: a guest goes on after a refused call, just long enough to say where it made it.

use wasmtime::component::HasSelf;

use self::wit::tensorcell::plugin::refusals;
use crate::backtrace::{MAX_LINES, source_line};
use crate::log::one_line;
use crate::{Error, ErrorKind, Guest, HostResult, Imports};

mod wit {
    crate::bindgen!("import tensorcell:plugin/refusals@1.0.0;");
}

pub(crate) const INTERFACE: &str = "refusals";

/// The error of an import that has returned to the guest. It fails the call, whatever the guest does next.
#[derive(Default)]
pub(crate) struct Refusal {
    kind: Option<ErrorKind>,
    /// Innermost first.
    frames: Vec<refusals::Frame>,
}

impl Refusal {
    pub fn check(&self) -> HostResult<()> {
        self.kind.clone().map_or(Ok(()), Err)
    }

    pub fn record(&mut self, kind: ErrorKind) {
        self.kind.get_or_insert(kind);
    }

    /// Records an error of the guest's own making. Any other, such as spent fuel, is returned to stop it at once.
    pub fn defer(&mut self, kind: ErrorKind) -> HostResult<()> {
        self.check()?;
        if !matches!(kind, ErrorKind::Misuse(_) | ErrorKind::Panicked(_) | ErrorKind::OutOfMemory(_)) {
            return Err(kind);
        }
        self.record(kind);
        Ok(())
    }

    /// Makes the refusal, if there was one, the cause of `error`, with the frames that the guest gave.
    pub fn explain(self, error: &mut Error) {
        let Some(kind) = self.kind else { return };
        error.kind = kind;
        error.backtrace = self.frames.iter().map(|it| source_line(&it.function, &it.file, it.line)).collect();
        if let (ErrorKind::Misuse(text) | ErrorKind::Panicked(text), [innermost, ..]) =
            (&mut error.kind, &self.frames[..])
        {
            *text += &format!(" (at {}:{})", one_line(&innermost.file), innermost.line);
        }
    }
}

pub(crate) fn define<H>(imports: &mut Imports<'_, Guest<H>>) -> wasmtime::Result<()> {
    refusals::add_to_linker_instance::<_, HasSelf<Guest<H>>>(imports, |guest| guest)
}

impl<H> refusals::Host for &mut Guest<H> {
    fn pending(&mut self) -> HostResult<bool> {
        Ok(self.refusal.kind.is_some())
    }

    fn stop(&mut self, mut frames: Vec<refusals::Frame>) -> HostResult<()> {
        frames.truncate(MAX_LINES);
        self.refusal.frames = frames;
        self.refusal.check()?;
        Err(ErrorKind::misuse("no call has been refused"))
    }
}
