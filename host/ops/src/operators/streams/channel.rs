//! The channel at run time.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use tensorcell_ir::Type;

use super::{Monitor, retry_while_waiting};
use crate::framework::error::{ensure, invalid};
use crate::{Result, Value};

/// A bounded queue of values of one type, for any number of senders and receivers. Clones are the same channel.
#[derive(Clone)]
pub struct Channel(Arc<Shared>);

struct Shared {
    item: Arc<Type>,
    capacity: usize,
    queue: Monitor<Queue>,
}

#[derive(Default)]
struct Queue {
    items: VecDeque<Value>,
    closed: bool,
    /// Why it was closed, if for a failure.
    failure: Option<String>,
}

impl Queue {
    fn check_failure(&self) -> Result<()> {
        self.failure.as_ref().map_or(Ok(()), |cause| Err(invalid!("the channel was closed by a failure: {cause}")))
    }
}

impl Channel {
    /// An open channel that holds up to `capacity` items.
    pub fn new(item: Type, capacity: usize) -> Result<Self> {
        ensure!(capacity > 0, "a channel's capacity must be at least 1");
        Ok(Self(Arc::new(Shared { item: item.into(), capacity, queue: Monitor::new(Queue::default()) })))
    }

    /// The type.
    pub fn ty(&self) -> Type {
        Type::Channel(self.0.item.clone())
    }

    /// The type of its items.
    pub fn item_type(&self) -> &Type {
        &self.0.item
    }

    /// How many items it can hold.
    pub fn capacity(&self) -> usize {
        self.0.capacity
    }

    /// How many items it holds now.
    pub fn queued(&self) -> usize {
        self.0.queue.lock().items.len()
    }

    /// Whether it takes no more items. Some may be left to receive.
    pub fn is_closed(&self) -> bool {
        self.0.queue.lock().closed
    }

    /// Adds a copy of `item`, waiting for room. It is an error if the channel is closed, or the item of another type.
    pub fn send(&self, item: &Value) -> Result<()> {
        retry_while_waiting(|| self.try_send(item))
    }

    /// Takes the oldest item, waiting for one. Returns `None` once the channel is closed and empty.
    pub fn receive(&self) -> Result<Option<Value>> {
        retry_while_waiting(|| self.try_receive())
    }

    /// Like [`send`](Self::send), but returns [`Waiting`](crate::Error::Waiting) if the channel is full.
    pub fn try_send(&self, item: &Value) -> Result<()> {
        ensure!(item.fits(&self.0.item), "a channel of {} cannot carry {item}", self.0.item);
        let with_room = || {
            let queue = self.0.queue.lock();
            queue.check_failure()?;
            ensure!(!queue.closed, "the channel is closed");
            if queue.items.len() < self.0.capacity { Ok(queue) } else { Err(self.0.queue.wait(queue)) }
        };
        // Copying takes time, so it is done without the lock, and only when the send is likely to succeed.
        drop(with_room()?);
        let copy = item.copied()?;
        with_room()?.items.push_back(copy);
        self.0.queue.changed.notify_all();
        Ok(())
    }

    /// Like [`receive`](Self::receive), but returns [`Waiting`](crate::Error::Waiting) if it is open and empty.
    pub fn try_receive(&self) -> Result<Option<Value>> {
        self.try_receive_as(&Type::Unknown)
    }

    /// An item that is not of the `expected` type is an error, and stays in the channel.
    pub(crate) fn try_receive_as(&self, expected: &Type) -> Result<Option<Value>> {
        let mut queue = self.0.queue.lock();
        match queue.items.front() {
            Some(item) => ensure!(item.fits(expected), "it expects {expected}, but the channel holds {item}"),
            None if queue.closed => queue.check_failure()?,
            None => return Err(self.0.queue.wait(queue)),
        }
        self.0.queue.changed.notify_all();
        Ok(queue.items.pop_front())
    }

    /// Rejects further items, and wakes all waiting threads. Closing it again changes nothing.
    pub fn close(&self) {
        self.end(None);
    }

    /// Like [`close`](Self::close), but once the items are taken, receivers get an error with `cause` in place of the end.
    pub fn fail(&self, cause: &dyn fmt::Display) {
        self.end(Some(cause.to_string()));
    }

    fn end(&self, failure: Option<String>) {
        let mut queue = self.0.queue.lock();
        if !queue.closed {
            queue.closed = true;
            queue.failure = failure;
            self.0.queue.changed.notify_all();
        }
    }
}

impl PartialEq for Channel {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.ty())
    }
}
