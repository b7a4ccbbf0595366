//! WASI 0.2, which stock toolchains import whether a guest uses it or not. It gives a guest nothing of the machine.
//!
//! Output goes to the log, the clock is virtual and random bytes follow the call's seed. Every other function is
//! answered from its type, with nothing or with a refusal, so all 0.2.x versions link.

mod state;
mod values;

use wasmtime::component::types::{ComponentFunc, ComponentInstance, ComponentItem};
use wasmtime::component::{ResourceType, Val};
use wasmtime::{AsContextMut, Engine, StoreContextMut};

pub(crate) use self::state::WasiState;
use self::state::{STDERR, STDOUT};
pub(crate) use self::values::empty_value;
use self::values::{Handle, open, refusal, take_arguments};
use crate::bindgen::runtime;
use crate::host::Adapter;
use crate::{ErrorKind, Guest, Host, Imports};

const PACKAGES: &[(&str, &[&str])] = &[
    ("cli", &["environment", "exit", "stdin", "stdout", "stderr"]),
    ("cli", &["terminal-input", "terminal-output", "terminal-stdin", "terminal-stdout", "terminal-stderr"]),
    ("clocks", &["monotonic-clock", "wall-clock", "timezone"]),
    ("filesystem", &["types", "preopens"]),
    ("http", &["types", "outgoing-handler"]),
    ("io", &["error", "poll", "streams"]),
    ("random", &["random", "insecure", "insecure-seed"]),
    ("sockets", &["network", "instance-network", "ip-name-lookup", "tcp", "tcp-create-socket"]),
    ("sockets", &["udp", "udp-create-socket"]),
];

/// The most that a guest is told to write at once.
const WRITE_PERMIT: u64 = 4096;

/// `io/poll` for `wasi:io/poll@0.2.3`.
pub(crate) fn interface_of(name: &str) -> Option<&str> {
    let (path, version) = name.strip_prefix("wasi:")?.split_once('@')?;
    let (package, interface) = path.split_once('/')?;
    let is_known = PACKAGES.iter().any(|(known, interfaces)| *known == package && interfaces.contains(&interface));
    (is_known && version.starts_with("0.2.")).then_some(path)
}

impl<H: Host> Imports<'_, Guest<H>> {
    /// Defines all that the guest imports of `interface`.
    pub(crate) fn define_wasi(
        &mut self,
        engine: &Engine,
        interface: &str,
        imported: &ComponentInstance,
    ) -> wasmtime::Result<()> {
        for (name, item) in imported.exports(engine) {
            match item.ty {
                ComponentItem::Resource(_) => {
                    self.linker()?.resource(name, ResourceType::host::<Handle>(), |store, rep| {
                        Adapter::unguarded("drop").call(store, |guest| {
                            guest.wasi.close(&mut guest.meter, rep);
                            Ok(())
                        })
                    })?
                }
                ComponentItem::ComponentFunc(_) => self.define_wasi_function(interface, name)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// What guests call in their inner loops has static types, which are several times quicker.
    fn define_wasi_function(&mut self, interface: &str, name: &str) -> wasmtime::Result<()> {
        let number = |mut store: runtime::StoreContextMut<'_, Guest<H>>, (): ()| Ok((store.data_mut().wasi.random(),));
        let bytes = |mut store: runtime::StoreContextMut<'_, Guest<H>>, (length,): (u64,)| {
            let guest = store.data_mut();
            Ok((guest.wasi.random_bytes(&mut guest.meter, length)?,))
        };
        match name {
            "get-random-u64" => self.func_wrap("get-random-u64", number),
            "get-insecure-random-u64" => self.func_wrap("get-insecure-random-u64", number),
            "get-random-bytes" => self.func_wrap("get-random-bytes", bytes),
            "get-insecure-random-bytes" => self.func_wrap("get-insecure-random-bytes", bytes),
            _ => {
                // A method goes by its own name, without `[method]output-stream.`.
                let interface = interface.to_owned();
                let function = name.rsplit('.').next().unwrap_or(name).to_owned();
                self.linker()?.func_new(name, move |store, ty, arguments, results| {
                    let value = respond(store, (&interface, &function), &ty, arguments)?;
                    results.iter_mut().zip(value).for_each(|(result, value)| *result = value);
                    Ok(())
                })
            }
        }
    }
}

fn respond<H>(
    mut store: StoreContextMut<Guest<H>>,
    (interface, function): (&str, &str),
    ty: &ComponentFunc,
    arguments: &[Val],
) -> wasmtime::Result<Option<Val>> {
    let handles = take_arguments(store.as_context_mut(), arguments)?;
    let Guest { wasi, log, .. } = store.data_mut();
    let done = |value: Option<Val>| Val::Result(Ok(value.map(Box::new)));
    let is_log = matches!(handles[..], [STDOUT | STDERR]);
    Ok(Some(match (interface, function, arguments) {
        ("cli/exit", _, [Val::U8(code)]) => return Err(ErrorKind::Exited(*code).into()),
        ("cli/exit", _, [Val::Result(status)]) => return Err(ErrorKind::Exited(status.is_err().into()).into()),
        ("cli/stdout", ..) => open(store, |_| STDOUT)?,
        ("cli/stderr", ..) => open(store, |_| STDERR)?,

        ("io/streams", "check-write", _) if is_log => done(Some(Val::U64(WRITE_PERMIT))),
        ("io/streams", "flush" | "blocking-flush", _) if is_log => done(None),
        ("io/streams", "write" | "blocking-write-and-flush", [_, Val::List(bytes)]) if is_log => {
            let bytes = bytes.iter().filter_map(|byte| if let Val::U8(byte) = byte { Some(*byte) } else { None });
            wasi.print(log, handles[0], bytes);
            done(None)
        }

        ("clocks/monotonic-clock", "now", _) => Val::U64(wasi.now()),
        ("clocks/monotonic-clock", "resolution", _) => Val::U64(state::TICK),
        ("clocks/wall-clock", "now", _) => datetime(wasi.now()),
        ("clocks/wall-clock", "resolution", _) => datetime(state::TICK),
        ("clocks/monotonic-clock", "subscribe-instant", [Val::U64(when)]) => open(store, |wasi| wasi.timer(*when))?,
        ("clocks/monotonic-clock", "subscribe-duration", [Val::U64(wait)]) => {
            let when = wasi.now().saturating_add(*wait);
            open(store, |wasi| wasi.timer(when))?
        }
        // Time passes for a guest that busy-waits, too.
        ("io/poll", "ready", _) => Val::Bool(handles.iter().all(|&pollable| wasi.due(pollable) <= wasi.now())),
        ("io/poll", "block", _) => {
            wasi.wait(&handles);
            return Ok(None);
        }
        ("io/poll", "poll", _) => Val::List(wasi.wait(&handles).into_iter().map(Val::U32).collect()),

        ("random/insecure-seed", ..) => Val::Tuple(vec![Val::U64(wasi.random()), Val::U64(wasi.random())]),

        _ => {
            let Some(result) = ty.results().next() else { return Ok(None) };
            // A request can be put together, so that the guest gets as far as the refusal to send it.
            if interface == "http/types" { empty_value(store, &result)? } else { refusal(store, &result)? }
        }
    }))
}

fn datetime(nanoseconds: u64) -> Val {
    let seconds = nanoseconds / 1_000_000_000;
    let rest = (nanoseconds % 1_000_000_000) as u32;
    Val::Record(vec![("seconds".into(), Val::U64(seconds)), ("nanoseconds".into(), Val::U32(rest))])
}
