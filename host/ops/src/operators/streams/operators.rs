//! The operators on readers and channels. All have effects.

use tensorcell_ir::{AttributeValue, DType, Fact, Facts, Tensor, Type};

use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::framework::kernel::required_input;
use crate::{Call, Channel, Kernel, Operator, Result, Threads, Value, cost};

pub(crate) fn operators() -> Vec<Operator> {
    let close_rule = |call: &Call<'_>| item_type(call).and_then(|_| one(call.input(0).ty.clone()));
    let has_next_rule = |call: &Call<'_>| tuple_type(call).and_then(|_| one(Fact::tensor(DType::Bool, [])));
    let operators = [
        Operator::define(schemas::READER_READ, |call| taken(call, tuple_type(call)?), read),
        Operator::general(schemas::READER_HAS_NEXT, has_next_rule, has_next),
        Operator::define(schemas::CHANNEL_MAKE, |call| one(declared(call)?.ty()), make),
        Operator::general(schemas::CHANNEL_SEND, send_rule, send),
        Operator::define(schemas::CHANNEL_RECEIVE, |call| taken(call, item_type(call)?), receive),
        Operator::general(schemas::CHANNEL_CLOSE, close_rule, close),
    ];
    operators.map(|operator| operator.any_kinds().with_effects().with_cost(cost::linear)).into()
}

mod schemas {
    pub const READER_READ: &str = "ai.tensorcell.ReaderRead 1; (reader) -> (tuple, found?)";
    pub const READER_HAS_NEXT: &str = "ai.tensorcell.ReaderHasNext 1; (reader) -> (found)";
    pub const CHANNEL_MAKE: &str = "ai.tensorcell.ChannelMake 1; () -> (channel); <capacity = 1, type: type_proto>";
    pub const CHANNEL_SEND: &str = "ai.tensorcell.ChannelSend 1; (channel, item) -> (same)";
    pub const CHANNEL_RECEIVE: &str = "ai.tensorcell.ChannelReceive 1; (channel) -> (item, found?)";
    pub const CHANNEL_CLOSE: &str = "ai.tensorcell.ChannelClose 1; (channel) -> (same)";
}

/// The type of what the reader in the first input yields.
fn tuple_type(call: &Call<'_>) -> Result<Type> {
    match &call.input(0).ty {
        Type::Reader(fields) => Ok(Type::Tuple(fields.clone()).with_static_dims()),
        Type::Unknown => Ok(Type::Unknown),
        _ => Err(call.mismatch(0, "reader(..)")),
    }
}

/// The type of what the channel in the first input carries.
fn item_type(call: &Call<'_>) -> Result<Type> {
    match &call.input(0).ty {
        Type::Channel(item) => Ok(item.with_static_dims().as_operand()),
        Type::Unknown => Ok(Type::Unknown),
        _ => Err(call.mismatch(0, "channel(..)")),
    }
}

/// The facts of an item, and of whether there was one.
fn taken(call: &Call<'_>, item: Type) -> Result<Facts> {
    Ok([item.into(), Fact::tensor(DType::Bool, [])].into_iter().take(call.outputs).collect())
}

fn truth(holds: bool) -> Result<Value> {
    Ok(Tensor::from_bytes(DType::Bool, &[], vec![u8::from(holds)].into())?.into())
}

fn results(item: Option<Value>) -> Result<Vec<Value>> {
    let found = truth(item.is_some())?;
    Ok(vec![item.unwrap_or(Value::Nothing), found])
}

/// The reader may be declared more loosely than the graph's input, on whose type later nodes rely.
fn read(call: &Call<'_>) -> Result<Kernel> {
    let expected = tuple_type(call)?;
    Kernel::general(move |inputs, _| results(required_input(inputs, 0)?.reader()?.try_next(&expected, true)?))
}

fn has_next(inputs: &[Option<Value>], _: &dyn Threads) -> Result<Vec<Value>> {
    Ok(vec![truth(required_input(inputs, 0)?.reader()?.try_next(&Type::Unknown, false)?.is_some())?])
}

fn declared(call: &Call<'_>) -> Result<Channel> {
    let item = match call.attributes.get("type") {
        Some(AttributeValue::Type(ty)) => Type::clone(ty),
        _ => return Err(invalid!("it needs the attribute type, such as type=type f32[?,3]")),
    };
    // Otherwise a loop could nest channels without end.
    fn is_whole(ty: &Type) -> bool {
        *ty != Type::Unknown && ty.parts().iter().all(is_whole)
    }
    ensure!(is_whole(&item), "its type must name the kind of every part, but is {item}");
    Channel::new(item, usize::try_from(call.int("capacity")?.unwrap_or(1)).unwrap_or(0))
}

fn make(call: &Call<'_>) -> Result<Kernel> {
    let like = declared(call)?;
    Kernel::general(move |_, _| Ok(vec![Channel::new(like.item_type().clone(), like.capacity())?.into()]))
}

fn send_rule(call: &Call<'_>) -> Result<Facts> {
    let channel = &call.input(0).ty;
    let item = &call.input(1).ty;
    let carried = item_type(call)?;
    let is_held = matches!(&carried, Type::Optional(held) if held.agrees(item));
    ensure!(is_held || carried.agrees(item), "{channel} cannot carry {item}");
    one(channel.clone())
}

fn send(inputs: &[Option<Value>], _: &dyn Threads) -> Result<Vec<Value>> {
    let channel = required_input(inputs, 0)?.channel()?;
    channel.try_send(required_input(inputs, 1)?).map(|()| vec![channel.clone().into()])
}

fn receive(call: &Call<'_>) -> Result<Kernel> {
    let expected = item_type(call)?;
    Kernel::general(move |inputs, _| results(required_input(inputs, 0)?.channel()?.try_receive_as(&expected)?))
}

fn close(inputs: &[Option<Value>], _: &dyn Threads) -> Result<Vec<Value>> {
    let channel = required_input(inputs, 0)?.channel()?;
    channel.close();
    Ok(vec![channel.clone().into()])
}
