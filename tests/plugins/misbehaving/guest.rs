//! What goes wrong within the guest.

use std::hint::black_box;

use tensorcell_sdk::{log, option, read_file};

use crate::recursion::recurse;
use crate::{Fault, forever, say};

pub const FAULTS: &[Fault] = &[
    ("loop", |_| forever(|| ())),
    ("fill-memory", |_| {
        let mut buffer = vec![0u8; 1 << 22];
        forever(|| black_box(&mut buffer).fill(1))
    }),
    ("allocate", |_| forever(|| std::mem::forget(black_box(Vec::<u8>::with_capacity(1 << 24))))),
    ("allocate-and-touch", |_| forever(|| std::mem::forget(black_box(vec![1u8; 1 << 20])))),
    ("recurse", |_| say(recurse(0))),
    // SAFETY: there is none; the sandbox has to stop it.
    ("stray-pointer", |_| say(unsafe { black_box(0xffff_0000usize as *const u32).read_volatile() })),
    ("panic", |_| panic!("the sky is\n\x1b[31mfalling")),
    ("fail", |_| Err("this graph is not to my taste".into())),
    ("fail-at-length", |_| Err("\x1b".repeat(1 << 20).into())),
    ("undeclared-option", |_| say(option::<i64>("size"))),
    ("read-file", |_| {
        log(&String::from_utf8(read_file("table.txt")?)?);
        Ok(())
    }),
    ("change-results", |_| Ok(())),
];
