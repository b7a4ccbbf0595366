//! C++: headers over the C SDK, built as C is.

use super::Language;
use super::c::{compile, prepare};

pub static CPP: Language =
    Language { name: "cpp", source: "plugin.cpp", sdks: &["c", "cpp"], prepare, compile, incremental: false };
