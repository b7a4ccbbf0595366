//! What a process and the child that compiles for it send each other.
//!
//! The child begins with its [`handshake`]. The parent sends one message, [`Settings`](super::Settings) with the
//! component, and the child sends [`Reply`]s. A message is a line of JSON and the bytes whose number it gives. No
//! message ends with its stream, which a forked copy of the parent may keep open.

use std::io::{self, BufRead, Read, Write};
use std::sync::Mutex;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::engine::{NanMode, engine, fingerprint};
use crate::log::one_line;
use crate::{ErrorKind, HOST_VERSION};

const MAX_LINE: u64 = 64 << 10;

/// All but `Parallel` end the exchange.
#[derive(Debug, Deserialize, Serialize)]
pub(super) enum Reply {
    /// The file may fit with one thread, if it does not with several.
    Parallel,
    /// The message's bytes are the code.
    Compiled,
    Invalid(String),
    TooLarge {
        what: String,
        limit: usize,
    },
    OutOfMemory(u64),
    Timeout(Duration),
    Failed(String),
}

impl From<ErrorKind> for Reply {
    fn from(error: ErrorKind) -> Self {
        match error {
            ErrorKind::Invalid(reason) => Self::Invalid(reason),
            ErrorKind::TooLarge { what, limit } => Self::TooLarge { what: what.into(), limit },
            ErrorKind::CompilerOutOfMemory(limit) => Self::OutOfMemory(limit),
            ErrorKind::Timeout(limit) => Self::Timeout(limit),
            ErrorKind::Compiler(reason) => Self::Failed(reason),
            other => Self::Failed(other.to_string()),
        }
    }
}

impl Reply {
    pub fn into_error(self) -> Option<ErrorKind> {
        Some(match self {
            Self::Parallel | Self::Compiled => return None,
            Self::Invalid(reason) => ErrorKind::Invalid(reason),
            Self::TooLarge { what, limit } => ErrorKind::TooLarge { what: intern(what), limit },
            Self::OutOfMemory(limit) => ErrorKind::CompilerOutOfMemory(limit),
            Self::Timeout(limit) => ErrorKind::Timeout(limit),
            Self::Failed(reason) => ErrorKind::Compiler(one_line(&reason)),
        })
    }
}

/// Keeps each of the few names of limits once. The lock is only tried, so a forked process cannot hang on it.
fn intern(name: String) -> &'static str {
    static NAMES: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    let Ok(mut names) = NAMES.try_lock() else { return name.leak() };
    names.iter().copied().find(|known| *known == name).unwrap_or_else(|| {
        let name = &*name.leak();
        names.push(name);
        name
    })
}

/// Names all that compiled code depends on. Two processes can exchange code if their handshakes are equal.
pub(super) fn handshake() -> Result<String, ErrorKind> {
    let settings = fingerprint(engine(NanMode::Canonical)?);
    Ok(format!("Tensorcell {HOST_VERSION} with compiler and CPU settings {settings:016x}"))
}

pub(super) fn read_line(stream: &mut impl BufRead) -> io::Result<String> {
    let mut line = Vec::new();
    stream.take(MAX_LINE).read_until(b'\n', &mut line)?;
    if line.is_empty() {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(String::from_utf8_lossy(&line).trim_end().into())
}

pub(super) fn send(mut stream: impl Write, header: &impl Serialize, bytes: &[u8]) -> io::Result<()> {
    let line = serde_json::to_string(&(header, bytes.len()))? + "\n";
    stream.write_all(line.as_bytes())?;
    stream.write_all(bytes)?;
    stream.flush()
}

pub(super) fn receive<T: DeserializeOwned>(stream: &mut impl BufRead) -> io::Result<(T, Vec<u8>)> {
    let (header, length): (T, usize) = serde_json::from_str(&read_line(stream)?)?;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length)?;
    if stream.take(length as u64).read_to_end(&mut bytes)? < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok((header, bytes))
}
