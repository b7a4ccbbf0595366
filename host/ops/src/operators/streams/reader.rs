//! The reader at run time.

use std::fmt;
use std::sync::Arc;

use tensorcell_ir::Type;

use super::{Monitor, retry_while_waiting};
use crate::framework::error::{ensure, invalid};
use crate::{Error, Foreign, Result, Value, aligned};

type Source = Box<dyn Iterator<Item = Result<Vec<Value>>> + Send>;

/// Yields tuples of declared types until its source ends. Clones are the same reader, and each tuple is read once.
#[derive(Clone)]
pub struct Reader {
    fields: Arc<[Type]>,
    state: Arc<Monitor<State>>,
}

struct State {
    /// `None` while a thread is pulling from it, and after its end.
    source: Option<Source>,
    /// The result of the next read, if it has been pulled. The end and a failure are permanent.
    next: Option<Result<Option<Value>>>,
    pulled: usize,
}

/// Tells the other threads how a pull went, even if the source panicked.
struct Pull<'a> {
    state: &'a Monitor<State>,
    source: Option<Source>,
    next: Option<Result<Option<Value>>>,
}

impl Drop for Pull<'_> {
    fn drop(&mut self) {
        let mut state = self.state.lock();
        let next = self.next.take().unwrap_or_else(|| Err(invalid!("the reader's source panicked")));
        if let Ok(Some(_)) = next {
            state.source = self.source.take();
            state.pulled += 1;
        }
        state.next = Some(next);
        self.state.changed.notify_all();
    }
}

impl Reader {
    /// A reader of tuples with these fields. It pulls each from `source` on demand, on the reading thread.
    pub fn new<E: Into<Box<dyn std::error::Error + Send + Sync>>>(
        fields: impl IntoIterator<Item = Type>,
        source: impl IntoIterator<Item = Result<Vec<Value>, E>, IntoIter: Send + 'static>,
    ) -> Self {
        let source = source.into_iter().map(|item| item.map_err(|error| Error::Foreign(Foreign(error.into().into()))));
        let state = State { source: Some(Box::new(source)), next: None, pulled: 0 };
        Self { fields: fields.into_iter().collect(), state: Arc::new(Monitor::new(state)) }
    }

    /// The type.
    pub fn ty(&self) -> Type {
        Type::Reader(self.fields.clone())
    }

    /// The next tuple, or `None` at the end. After a failure, every read returns that failure.
    pub fn read(&self) -> Result<Option<Value>> {
        retry_while_waiting(|| self.try_read())
    }

    /// Like [`read`](Self::read), but returns [`Error::Waiting`] while another thread is pulling from the source.
    pub fn try_read(&self) -> Result<Option<Value>> {
        self.try_next(&Type::Unknown, true)
    }

    /// The next tuple, which stays the next unless it is taken. It must be of the `expected` type.
    pub(crate) fn try_next(&self, expected: &Type, takes: bool) -> Result<Option<Value>> {
        loop {
            let mut state = self.state.lock();
            if let Some(next) = &state.next {
                let Some(item) = next.clone()? else { return Ok(None) };
                ensure!(item.fits(expected), "it expects {expected}, but the reader yields {item}");
                state.next.take_if(|_| takes);
                return Ok(Some(item));
            }
            let Some(source) = state.source.take() else { return Err(self.state.wait(state)) };
            let number = state.pulled;
            drop(state);
            let mut pull = Pull { state: &self.state, source: Some(source), next: None };
            // A source that fails does so for good, so cancelling this run must not reach the work that it does.
            let fields = tensorcell_base::cancel::detached(|| pull.source.as_mut().and_then(Iterator::next));
            pull.next = Some(fields.map(|fields| self.checked(fields?, number)).transpose());
        }
    }

    fn checked(&self, fields: Vec<Value>, number: usize) -> Result<Value> {
        let item = Value::Tuple(fields.into());
        let declared = Type::Tuple(self.fields.clone());
        ensure!(item.fits(&declared), "item {number} of the reader must be {declared}, but is {item}");
        item.map_tensors(&mut |tensor| aligned(&tensor))
    }
}

impl PartialEq for Reader {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.state, &other.state)
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.ty())
    }
}
