//! A text file as blocks of whole lines in UTF-8, whether or not it is gzipped or starts with a byte-order mark.

use std::cell::Cell;
use std::io::{self, Read};
use std::ops::ControlFlow;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use memchr::{memchr, memchr2, memrchr2};
use tensorcell_ir::memory;

use crate::Problem;
use crate::graphs::OnProgress;
use crate::numpy::MAX_RATIO;

pub const BLOCK_BYTES: u64 = 1 << 20;
/// Guards against decompression bombs: the text so far may take this many bytes, plus [`MAX_RATIO`] times the
/// compressed bytes read. Real edge lists compress about fourfold.
const MAX_INFLATED: u64 = 32 << 20;
/// Large, because a seed file may have all its seeds on one line.
const MAX_LINE_BYTES: usize = 64 << 20;

/// Reads from a slice, and leaves the remainder in a cell so that progress can be read while a decoder owns the reader.
struct TrackedReader<'a, 'b>(&'a Cell<&'b [u8]>);

impl Read for TrackedReader<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut rest = self.0.get();
        let len = rest.read(buffer)?;
        self.0.set(rest);
        Ok(len)
    }
}

/// Calls `visit` with each block, until it returns `Break`.
pub fn for_each_block(
    file: &[u8],
    on_progress: OnProgress,
    mut visit: impl FnMut(&[u8]) -> Result<ControlFlow<()>, Problem>,
) -> Result<(), Problem> {
    let unread = Cell::new(file);
    let gzipped = file.starts_with(b"\x1f\x8b");
    let plain: Box<dyn Read> =
        if gzipped { Box::new(MultiGzDecoder::new(TrackedReader(&unread))) } else { Box::new(TrackedReader(&unread)) };
    let mut text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain);
    let mut buffer = Vec::new();
    let mut total = 0;
    loop {
        let kept = buffer.len();
        memory::reserve(&mut buffer, BLOCK_BYTES.min(4 * file.len() as u64) as usize);
        let read = text.by_ref().take(BLOCK_BYTES).read_to_end(&mut buffer);
        let added = read.map_err(|error| Problem::invalid(format!("it is damaged or cut short ({error})")))? as u64;
        total += added;
        let done = (file.len() - unread.get().len()) as u64;
        if total > MAX_INFLATED + MAX_RATIO * done {
            return Err(Problem::invalid(format!("it inflates more than {MAX_RATIO}-fold; unpack it first")));
        }
        if memchr(0, &buffer[kept..]).is_some() {
            return Err(Problem::invalid(
                "it is neither text, plain or gzipped, nor a .tcgraph, .npz, .npy or Parquet file",
            ));
        }
        // A final CR waits for the next block, which may start with its LF.
        let fresh = buffer[kept..].strip_suffix(b"\r").unwrap_or(&buffer[kept..]);
        let end = if added < BLOCK_BYTES {
            Some(buffer.len())
        } else {
            memrchr2(b'\n', b'\r', fresh).map(|at| kept + at + 1)
        };
        match end {
            Some(end) if visit(&buffer[..end])?.is_break() || added < BLOCK_BYTES => return Ok(()),
            Some(end) => drop(buffer.drain(..end)),
            None if buffer.len() > MAX_LINE_BYTES => {
                return Err(Problem::invalid(format!("a line is longer than the limit of {MAX_LINE_BYTES} bytes")));
            }
            None => {}
        }
        on_progress(done, file.len() as u64);
        if tensorcell_base::cancel::requested() {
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
