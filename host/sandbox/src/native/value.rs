//! The values that a native guest exchanges with the host, and their conversions to the types of the bindings.

/// A value of any WIT type. It does not name its type, which both sides know.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// A `bool`.
    Bool(bool),
    /// An integer of any width.
    Integer(i128),
    /// A float of either width.
    Float(f64),
    /// A `string`.
    String(String),
    /// A `list<u8>`.
    U8s(Vec<u8>),
    /// A `list<u32>`.
    U32s(Vec<u32>),
    /// A `list<u64>`.
    U64s(Vec<u64>),
    /// A `list<s64>`.
    S64s(Vec<i64>),
    /// A `list<f32>`.
    F32s(Vec<f32>),
    /// A `list<f64>`.
    F64s(Vec<f64>),
    /// Any other list, or the fields of a record or a tuple. A result without a payload holds an empty tuple.
    List(Vec<Value>),
    /// The index and the payload of a case of an enum, a variant, an option (`none` is 0) or a result (`ok` is 0).
    Case(u32, Option<Box<Value>>),
}

impl Value {
    /// A case with a payload.
    pub fn case(index: u32, payload: impl ToValue) -> Self {
        Self::Case(index, Some(Box::new(payload.into_value())))
    }

    /// The fields of a record or a tuple, if it has this many.
    pub fn into_fields(self, count: usize) -> Option<std::vec::IntoIter<Self>> {
        match self {
            Self::List(fields) if fields.len() == count => Some(fields.into_iter()),
            _ => None,
        }
    }
}

/// A type that the host gives to guests.
pub trait ToValue: Sized {
    /// Converts it.
    fn into_value(self) -> Value;

    /// What a refused call returns, as `wit/refusals.wit` defines it.
    fn zero() -> Self;

    /// Converts a list of them. Numbers stay in their buffer.
    fn list_into_value(list: Vec<Self>) -> Value {
        Value::List(list.into_iter().map(Self::into_value).collect())
    }
}

/// A type that the host takes from guests. Both methods return `None` for a value of another type.
pub trait FromValue: Sized {
    /// Converts one.
    fn from_value(value: Value) -> Option<Self>;

    /// Converts a list of them.
    fn list_from_value(value: Value) -> Option<Vec<Self>> {
        let Value::List(list) = value else { return None };
        list.into_iter().map(Self::from_value).collect()
    }
}

macro_rules! scalars {
    ($($ty:ty: $case:ident $(in $list:ident)?, $narrow:expr;)*) => {$(
        impl ToValue for $ty {
            fn into_value(self) -> Value {
                Value::$case(self.into())
            }

            fn zero() -> Self {
                Self::default()
            }

            $(fn list_into_value(list: Vec<Self>) -> Value {
                Value::$list(list)
            })?
        }

        impl FromValue for $ty {
            fn from_value(value: Value) -> Option<Self> {
                if let Value::$case(wide) = value { $narrow(wide) } else { None }
            }

            $(fn list_from_value(value: Value) -> Option<Vec<Self>> {
                if let Value::$list(list) = value { Some(list) } else { None }
            })?
        }
    )*};
}

fn fit<T: TryFrom<i128>>(integer: i128) -> Option<T> {
    integer.try_into().ok()
}

scalars! {
    bool: Bool, Some;
    String: String, Some;
    u8: Integer in U8s, fit;
    u32: Integer in U32s, fit;
    u64: Integer in U64s, fit;
    i32: Integer, fit;
    i64: Integer in S64s, fit;
    f32: Float in F32s, |wide| Some(wide as f32);
    f64: Float in F64s, Some;
}

impl ToValue for &str {
    fn into_value(self) -> Value {
        Value::String(self.into())
    }

    fn zero() -> Self {
        ""
    }
}

impl<T: ToValue + Clone> ToValue for &[T] {
    fn into_value(self) -> Value {
        self.to_vec().into_value()
    }

    fn zero() -> Self {
        &[]
    }
}

impl<T: ToValue> ToValue for Vec<T> {
    fn into_value(self) -> Value {
        T::list_into_value(self)
    }

    fn zero() -> Self {
        Self::new()
    }
}

impl<T: FromValue> FromValue for Vec<T> {
    fn from_value(value: Value) -> Option<Self> {
        T::list_from_value(value)
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn into_value(self) -> Value {
        self.map_or(Value::Case(0, None), |payload| Value::case(1, payload))
    }

    fn zero() -> Self {
        None
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value) -> Option<Self> {
        match value {
            Value::Case(0, None) => Some(None),
            Value::Case(1, Some(payload)) => T::from_value(*payload).map(Some),
            _ => None,
        }
    }
}

impl<T: ToValue, E: ToValue> ToValue for Result<T, E> {
    fn into_value(self) -> Value {
        self.map_or_else(|error| Value::case(1, error), |payload| Value::case(0, payload))
    }

    fn zero() -> Self {
        Ok(T::zero())
    }
}

impl<T: FromValue, E: FromValue> FromValue for Result<T, E> {
    fn from_value(value: Value) -> Option<Self> {
        match value {
            Value::Case(0, Some(payload)) => T::from_value(*payload).map(Ok),
            Value::Case(1, Some(error)) => E::from_value(*error).map(Err),
            _ => None,
        }
    }
}

/// Implements the traits for the tuple of these types, and for each shorter one.
macro_rules! tuples {
    () => { tuples!(@one); };
    ($first:ident $($rest:ident)*) => { tuples!(@one $first $($rest)*); tuples!($($rest)*); };
    (@one $($field:ident)*) => {
        #[allow(non_snake_case, clippy::unused_unit)]
        impl<$($field: ToValue),*> ToValue for ($($field,)*) {
            fn into_value(self) -> Value {
                let ($($field,)*) = self;
                Value::List(vec![$($field.into_value()),*])
            }

            fn zero() -> Self {
                ($($field::zero(),)*)
            }
        }

        #[allow(unused_mut, unused_variables)]
        impl<$($field: FromValue),*> FromValue for ($($field,)*) {
            fn from_value(value: Value) -> Option<Self> {
                let mut fields = value.into_fields(<[&str]>::len(&[$(stringify!($field)),*]))?;
                Some(($($field::from_value(fields.next()?)?,)*))
            }
        }
    };
}

tuples!(A B C D E F G H I J);
