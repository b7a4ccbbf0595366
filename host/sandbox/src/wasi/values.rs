//! Arguments and results of WASI functions, handled by their types alone.

use wasmtime::component::{Resource, Type, Val};
use wasmtime::{AsContextMut, StoreContextMut};

use super::state::{NOTHING, WasiState};
use crate::host::Adapter;
use crate::{ErrorKind, Guest};

/// Lifting or lowering one dynamically typed value takes about this many nanoseconds.
const FUEL_PER_VALUE: u64 = 30;

/// The cases of WASI's error types that mean a refusal.
const REFUSALS: &[&str] = &["closed", "access-denied", "access", "HTTP-request-denied"];

/// The host's type for every WASI resource. Its number says what it is: see [`WasiState`].
pub(super) struct Handle;

/// Gives the guest a handle with the number that `make` picks.
pub(super) fn open<H>(
    mut store: StoreContextMut<Guest<H>>,
    make: impl FnOnce(&mut WasiState) -> u32,
) -> wasmtime::Result<Val> {
    let number = Adapter::unguarded("wasi").call(store.as_context_mut(), |guest| {
        guest.wasi.open(&mut guest.meter)?;
        Ok(make(&mut guest.wasi))
    })?;
    Ok(Val::Resource(Resource::<Handle>::new_own(number).try_into_resource_any(store)?))
}

/// Charges for a call and its arguments, and returns the numbers of the handles among them, in order.
pub(super) fn take_arguments<H>(mut store: StoreContextMut<Guest<H>>, arguments: &[Val]) -> wasmtime::Result<Vec<u32>> {
    let mut handles = Vec::new();
    let mut count = 0;
    let mut visit = |value: &Val| {
        count += if let Val::String(text) = value { 1 + text.len() / 16 } else { 1 };
        if let Val::Resource(resource) = value {
            // This also ends a borrow, which must not outlive the call.
            handles.push(resource.try_into_resource::<Handle>(&mut store)?.rep());
        }
        Ok(())
    };
    arguments.iter().try_for_each(|argument| walk(argument, &mut visit))?;
    Adapter::unguarded("wasi")
        .call(store, |guest| guest.meter.charge_each(count + 10 * (1 + handles.len()), FUEL_PER_VALUE))?;
    Ok(handles)
}

fn walk(value: &Val, visit: &mut dyn FnMut(&Val) -> wasmtime::Result<()>) -> wasmtime::Result<()> {
    visit(value)?;
    match value {
        Val::List(items) | Val::Tuple(items) => items.iter().try_for_each(|item| walk(item, visit)),
        Val::Record(fields) => fields.iter().try_for_each(|(_, field)| walk(field, visit)),
        Val::Option(Some(inner)) | Val::Variant(_, Some(inner)) | Val::Result(Ok(Some(inner)) | Err(Some(inner))) => {
            walk(inner, visit)
        }
        _ => Ok(()),
    }
}

/// An error if the type has one, and otherwise an [`empty_value`].
pub(super) fn refusal<H>(store: StoreContextMut<Guest<H>>, ty: &Type) -> wasmtime::Result<Val> {
    let Type::Result(result) = ty else { return empty_value(store, ty) };
    Ok(Val::Result(Err(payload(store, result.err())?)))
}

/// The default value of this type: zero, empty, absent, or a handle to nothing.
pub(crate) fn empty_value<H>(mut store: StoreContextMut<Guest<H>>, ty: &Type) -> wasmtime::Result<Val> {
    Adapter::unguarded("wasi").call(store.as_context_mut(), |guest| guest.meter.charge(FUEL_PER_VALUE))?;
    let unsupported =
        || ErrorKind::Incompatible("it imports a WASI function with a result that WASI 0.2 never has".into());
    Ok(match ty {
        Type::Bool => Val::Bool(false),
        Type::U8 => Val::U8(0),
        Type::U16 => Val::U16(0),
        Type::U32 => Val::U32(0),
        Type::U64 => Val::U64(0),
        Type::S32 => Val::S32(0),
        Type::S64 => Val::S64(0),
        Type::Float32 => Val::Float32(0.0),
        Type::Float64 => Val::Float64(0.0),
        Type::String => Val::String(String::new()),
        Type::Tuple(tuple) => {
            let fields = tuple.types().map(|ty| empty_value(store.as_context_mut(), &ty));
            Val::Tuple(fields.collect::<wasmtime::Result<_>>()?)
        }
        Type::List(_) => Val::List(Vec::new()),
        Type::Option(_) => Val::Option(None),
        Type::Own(_) => open(store, |_| NOTHING)?,
        Type::Result(result) => Val::Result(Ok(payload(store, result.ok())?)),
        Type::Record(record) => {
            let fields = record.fields().map(|it| Ok((it.name.into(), empty_value(store.as_context_mut(), &it.ty)?)));
            Val::Record(fields.collect::<wasmtime::Result<_>>()?)
        }
        Type::Enum(cases) => {
            Val::Enum(cases.names().min_by_key(|name| is_not_refusal(name)).ok_or_else(unsupported)?.into())
        }
        Type::Variant(variant) => {
            let case = variant.cases().min_by_key(|case| is_not_refusal(case.name)).ok_or_else(unsupported)?;
            Val::Variant(case.name.into(), payload(store, case.ty)?)
        }
        _ => return Err(unsupported().into()),
    })
}

fn payload<H>(store: StoreContextMut<Guest<H>>, ty: Option<Type>) -> wasmtime::Result<Option<Box<Val>>> {
    ty.map(|ty| empty_value(store, &ty).map(Box::new)).transpose()
}

/// A sort key that puts refusals before other cases.
fn is_not_refusal(case: &str) -> bool {
    !REFUSALS.contains(&case)
}
