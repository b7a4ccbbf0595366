//! ONNX's messages, as far as the IR models them. All other fields are carried along undecoded.
//!
//! Nested messages are declared as bytes, which is the same on the wire. This lets the reader decode a graph one node
//! at a time, and enforce its own limit on nesting.

use bytes::Bytes;
use prost::Message;

use super::wire::{Field, Kind, Modelled};

macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident {
        $($field:ident $(as $constant:ident)?: $type:ty = $tag:tt ($($how:tt)*),)*
    })*) => {$(
        $(#[$doc])*
        #[derive(Message, PartialEq)]
        pub struct $name {
            $(#[prost($($how)*, tag = $tag)] pub $field: $type,)*
        }

        impl $name {
            $($(pub const $constant: u32 = $tag;)?)*
        }

        impl Modelled for $name {
            fn kind(tag: u32) -> Option<Kind> {
                match tag {
                    $($tag => Some(<$type>::KIND),)*
                    _ => None,
                }
            }
        }
    )*};
}

messages! {
    Model {
        ir_version: Option<i64> = 1 (int64, optional),
        graph as GRAPH: Option<Bytes> = 7 (bytes = "bytes", optional),
        opsets: Vec<Bytes> = 8 (bytes = "bytes", repeated),
        metadata: Vec<Bytes> = 14 (bytes = "bytes", repeated),
        functions as FUNCTION: Vec<Bytes> = 25 (bytes = "bytes", repeated),
    }

    Opset {
        domain: String = 1 (string),
        version: i64 = 2 (int64),
    }

    /// A key and a value, in metadata and in the description of external data.
    Entry {
        key: Bytes = 1 (bytes = "bytes"),
        value: Bytes = 2 (bytes = "bytes"),
    }

    Function {
        name: String = 1 (string),
        inputs: Vec<String> = 4 (string, repeated),
        outputs: Vec<String> = 5 (string, repeated),
        parameters: Vec<String> = 6 (string, repeated),
        nodes as NODE: Vec<Bytes> = 7 (bytes = "bytes", repeated),
        opsets: Vec<Bytes> = 9 (bytes = "bytes", repeated),
        domain: String = 10 (string),
        defaults as DEFAULT: Vec<Bytes> = 11 (bytes = "bytes", repeated),
        value_infos: Vec<Bytes> = 12 (bytes = "bytes", repeated),
    }

    Graph {
        nodes as NODE: Vec<Bytes> = 1 (bytes = "bytes", repeated),
        name: String = 2 (string),
        weights as WEIGHT: Vec<Bytes> = 5 (bytes = "bytes", repeated),
        inputs: Vec<Bytes> = 11 (bytes = "bytes", repeated),
        outputs: Vec<Bytes> = 12 (bytes = "bytes", repeated),
        value_infos: Vec<Bytes> = 13 (bytes = "bytes", repeated),
        sparse_weights as SPARSE_WEIGHT: Vec<Bytes> = 15 (bytes = "bytes", repeated),
    }

    Node {
        inputs as INPUT: Vec<Bytes> = 1 (bytes = "bytes", repeated),
        outputs as OUTPUT: Vec<Bytes> = 2 (bytes = "bytes", repeated),
        name as NAME: Bytes = 3 (bytes = "bytes"),
        op as OP: Bytes = 4 (bytes = "bytes"),
        attributes as ATTRIBUTE: Vec<Bytes> = 5 (bytes = "bytes", repeated),
        domain as DOMAIN: Bytes = 7 (bytes = "bytes"),
    }

    Attribute {
        name: String = 1 (string),
        float: Option<f32> = 2 (float, optional),
        int: Option<i64> = 3 (int64, optional),
        string: Option<Bytes> = 4 (bytes = "bytes", optional),
        tensor as TENSOR: Option<Bytes> = 5 (bytes = "bytes", optional),
        graph as GRAPH: Option<Bytes> = 6 (bytes = "bytes", optional),
        floats: Vec<f32> = 7 (float, repeated, packed = false),
        ints: Vec<i64> = 8 (int64, repeated, packed = false),
        strings: Vec<Bytes> = 9 (bytes = "bytes", repeated),
        tensors as TENSORS: Vec<Bytes> = 10 (bytes = "bytes", repeated),
        graphs as GRAPHS: Vec<Bytes> = 11 (bytes = "bytes", repeated),
        ty: Option<Bytes> = 14 (bytes = "bytes", optional),
        types: Vec<Bytes> = 15 (bytes = "bytes", repeated),
        kind: i32 = 20 (int32),
        refers_to: String = 21 (string),
        sparse as SPARSE: Option<Bytes> = 22 (bytes = "bytes", optional),
        sparses as SPARSES: Vec<Bytes> = 23 (bytes = "bytes", repeated),
    }

    /// The name and type of a value.
    ValueInfo {
        name as NAME: String = 1 (string),
        ty as TYPE: Option<Bytes> = 2 (bytes = "bytes", optional),
    }

    /// Packed floats are their own little-endian bytes, so they need no decoding.
    Tensor {
        dims: Vec<i64> = 1 (int64, repeated, packed = false),
        dtype: i32 = 2 (int32),
        floats as FLOATS: Vec<Bytes> = 4 (bytes = "bytes", repeated),
        int32s: Vec<i32> = 5 (int32, repeated),
        strings: Vec<Bytes> = 6 (bytes = "bytes", repeated),
        int64s: Vec<i64> = 7 (int64, repeated),
        name: String = 8 (string),
        raw as RAW: Option<Bytes> = 9 (bytes = "bytes", optional),
        doubles as DOUBLES: Vec<Bytes> = 10 (bytes = "bytes", repeated),
        uint64s: Vec<u64> = 11 (uint64, repeated),
        external: Vec<Bytes> = 13 (bytes = "bytes", repeated),
        location as LOCATION: i32 = 14 (int32),
    }

    Sparse {
        values as VALUES: Option<Bytes> = 1 (bytes = "bytes", optional),
        indices as INDICES: Option<Bytes> = 2 (bytes = "bytes", optional),
        dims: Vec<i64> = 3 (int64, repeated, packed = false),
    }
}

/// The value of [`Tensor::location`] for data in another file.
pub const EXTERNAL: i32 = 1;

/// The values of [`Attribute::kind`].
pub mod kind {
    pub const FLOAT: i32 = 1;
    pub const INT: i32 = 2;
    pub const STRING: i32 = 3;
    pub const TENSOR: i32 = 4;
    pub const GRAPH: i32 = 5;
    pub const FLOATS: i32 = 6;
    pub const INTS: i32 = 7;
    pub const STRINGS: i32 = 8;
    pub const TENSORS: i32 = 9;
    pub const GRAPHS: i32 = 10;
    pub const SPARSE: i32 = 11;
    pub const SPARSES: i32 = 12;
    pub const TYPE: i32 = 13;
    pub const TYPES: i32 = 14;
}

/// What the reader preserves so that the writer can reproduce the file. This is not an ONNX message. It is stored in
/// the `extra` bytes of a header, graph, function or tensor. For a node or an attribute, `extra` holds only the
/// unparsed fields.
#[derive(Message)]
pub struct Preserved {
    /// The fields that were not decoded.
    #[prost(bytes = "bytes", tag = 1)]
    pub unparsed: Bytes,
    #[prost(int64, tag = 2)]
    pub ir_version: i64,
    /// This field and the next four hold the original encoded entries. The writer reuses each one that is still
    /// accurate.
    #[prost(bytes = "bytes", repeated, tag = 3)]
    pub opsets: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 4)]
    pub metadata: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 5)]
    pub inputs: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 6)]
    pub outputs: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 7)]
    pub value_infos: Vec<Bytes>,
    /// For each of `value_infos`, whether it named a value of its graph.
    #[prost(bool, repeated, tag = 8)]
    pub resolved: Vec<bool>,
    /// Before IR version 4: some weights were not listed as inputs, though that version demands it.
    #[prost(bool, tag = 9)]
    pub unlisted_weights: bool,
    /// The name of a tensor that is not a graph's weight.
    #[prost(string, tag = 10)]
    pub name: String,
    /// The tensor's elements were in the field for their type, not raw bytes.
    #[prost(bool, tag = 11)]
    pub typed: bool,
}

impl Preserved {
    pub fn of(extra: &Bytes) -> Self {
        Self::decode(extra.clone()).unwrap_or_default()
    }
}

pub fn encoded(message: &impl Message) -> Bytes {
    message.encode_to_vec().into()
}
