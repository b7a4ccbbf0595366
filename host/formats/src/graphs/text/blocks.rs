//! A text file as blocks of whole lines in UTF-8, whether or not it is gzipped or starts with a byte-order mark.

use std::cell::Cell;
use std::io::{self, Read};
use std::ops::ControlFlow;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use memchr::{memchr, memchr2, memrchr2};
use tensorcell_ir::memory;

use crate::Problem;
use crate::graphs::Watcher;
use crate::numpy::MAX_RATIO;

const BLOCK: u64 = 1 << 20;
/// At any point, text may have inflated to this many bytes plus [`MAX_RATIO`] times those that it came from. Real edge
/// lists shrink to about a quarter.
const MAX_INFLATED: u64 = 32 << 20;
/// Seeds may all stand on one line.
const LONGEST_LINE: usize = 64 << 20;

struct Unread<'a, 'b>(&'a Cell<&'b [u8]>);

impl Read for Unread<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut rest = self.0.get();
        rest.read(buffer).inspect(|_| self.0.set(rest))
    }
}

/// Gives each block to `visit`, until that breaks.
pub fn each_block(
    file: &[u8],
    watcher: Watcher,
    mut visit: impl FnMut(&[u8]) -> Result<ControlFlow<()>, Problem>,
) -> Result<(), Problem> {
    let (unread, gzipped) = (Cell::new(file), file.starts_with(b"\x1f\x8b"));
    let plain: Box<dyn Read> =
        if gzipped { Box::new(MultiGzDecoder::new(Unread(&unread))) } else { Box::new(Unread(&unread)) };
    let mut text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain);
    let (mut buffer, mut total) = (Vec::new(), 0);
    loop {
        let kept = buffer.len();
        memory::reserve(&mut buffer, BLOCK.min(4 * file.len() as u64) as usize);
        let read = text.by_ref().take(BLOCK).read_to_end(&mut buffer);
        let added = read.map_err(|error| Problem::invalid(format!("it is damaged or cut short ({error})")))? as u64;
        total += added;
        let done = (file.len() - unread.get().len()) as u64;
        if total > MAX_INFLATED + MAX_RATIO * done {
            return Err(Problem::invalid(format!("it inflates more than {MAX_RATIO}-fold; unpack it first")));
        }
        if memchr(0, &buffer[kept..]).is_some() {
            return Err(Problem::invalid("it is neither text, plain or gzipped, nor a .tcgraph, .npz or .npy file"));
        }
        // A final CR waits for the next block, which may start with its LF.
        let fresh = buffer[kept..].strip_suffix(b"\r").unwrap_or(&buffer[kept..]);
        let end =
            if added < BLOCK { Some(buffer.len()) } else { memrchr2(b'\n', b'\r', fresh).map(|at| kept + at + 1) };
        match end {
            Some(end) if visit(&buffer[..end])?.is_break() || added < BLOCK => return Ok(()),
            Some(end) => drop(buffer.drain(..end)),
            None if buffer.len() > LONGEST_LINE => {
                return Err(Problem::invalid(format!("a line is longer than the limit of {LONGEST_LINE} bytes")));
            }
            None => {}
        }
        if watcher(done, file.len() as u64).is_break() {
            return Err(Problem::Cancelled);
        }
    }
}

/// Takes the first line off a block. Lines end in LF, CRLF or CR.
#[inline]
pub fn take_line<'a>(block: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (line, rest) = block.split_at(memchr2(b'\n', b'\r', block).unwrap_or(block.len()));
    let empty = block.is_empty();
    *block = rest.strip_prefix(b"\r\n").or(rest.get(1..)).unwrap_or_default();
    (!empty).then_some(line)
}
