//! Loads machine-learning models, rewrites them with sandboxed plugins, and runs them on native kernels.
//!
//! ```
//! use tensorcell::{Model, Session, Tensor};
//!
//! // Or `Model::load("model.onnx")`.
//! let model = Model::from_text("graph (x: f32[N]) -> (y) { two = f32[]{2}  t = Mul(x, two)  y = Relu(t) }")?;
//! let session = Session::new(model)?;
//! let outputs = session.run(&[("x", Tensor::vector(vec![-1.0f32, 3.0]))])?;
//! assert_eq!(*outputs[0].values::<f32>()?, [0.0, 6.0]);
//! # Ok::<(), tensorcell::Error>(())
//! ```
//!
//! | Feature | Gives |
//! |---|---|
//! | `sandbox` | Plugins, `Model::optimize` and MXNet models. A session then runs the `cpu` pipeline first. |
//! | `sampling` | Graphs and samplers, in `sampling`. It needs `sandbox`. |
//! | `diff` | `Model::diff`, and its page. |
//! | `numpy` | `.npy` and `.npz` files. |
//!
//! All are on by default. Without them there is no wasmtime and no C code, and a session runs a model as it was
//! saved: prepare it with `tensorcell optimize --pass cpu`.
//!
//! This is the one crate that users depend on, and it may depend on every other. Logic that more than one
//! front end needs belongs here.

#![deny(unsafe_code)]

mod allocator;
#[cfg(feature = "diff")]
pub mod diff;
mod error;
#[cfg(feature = "sampling")]
mod graphs;
mod input_shape;
mod model;
mod mxnet;
pub mod operation;
#[cfg(feature = "sandbox")]
mod optimize;
#[cfg(feature = "sandbox")]
mod pass_formats;
#[cfg(feature = "sandbox")]
mod pipeline;
mod plugin_records;
mod profile;
#[cfg(feature = "sandbox")]
mod resize;
mod session;
mod shapes;
mod summary;

pub use allocator::Allocator;
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "sampling")]
pub use graphs::{
    ConvertOptions, ConvertProgress, ConvertStage, Converted, GraphOptions, GraphSaveOptions, NodeIds, Progress,
    check_graph_name, convert_graph, edge_type_named, load_graph, load_graph_with, load_pairs_for, load_seeds,
    load_seeds_for, load_seeds_with_notes, sample_arrays, sampler_settings, save_graph, save_graph_with,
};
pub use input_shape::InputShape;
pub use model::Model;
pub use profile::{Profile, Timing};
pub use session::{RunOptions, Session, SessionOptions};
pub use summary::{OperatorCount, Port, Summary};
pub use tensorcell_base::{Cancel, Message, Setting};
#[cfg(feature = "numpy")]
pub use tensorcell_formats::numpy;
pub use tensorcell_formats::{
    Error as FileError, Format, Problem as FileProblem, SaveOptions, onnx::About, replace_file,
};
pub use tensorcell_ir::{DType, PluginRecord, Tensor, memory::OutOfMemory};
pub use tensorcell_ops::{Channel, Error as ValueError, Precision, Ragged, Reader, SelectedRows, Sequence, Value};
pub use tensorcell_runtime::Error as RunError;
#[cfg(feature = "sampling")]
pub use tensorcell_sampling as sampling;
#[cfg(feature = "sandbox")]
pub use {
    optimize::{Passes, extra_plugin, load_plugin, lowering_plugins, standard_plugin},
    pipeline::{PinnedPlugin, Pipeline, PipelineError, PipelineFile, load_pipeline},
    tensorcell_passes::{Analysis, Cell, Table, Unfolded, UnfoldedReason},
    tensorcell_passes::{Check, Error as PassError, PassObserver, PassReport, PassSpec, Report, distinct_plugins},
    tensorcell_plugin::{Manifest, OperatorInfo, Plugin, python},
    tensorcell_sandbox::{
        Compiler, Error as PluginError, ErrorKind as PluginErrorKind, Grants, Limits, LoadOptions, OptionError,
        OptionInfo, Peak, escape,
    },
};

#[cfg(feature = "sandbox")]
#[doc(hidden)]
pub use tensorcell_passes::{Alignment, aligned_lines};

/// Types and the text form. The rest of the IR is internal, and may change in any release.
pub mod ir {
    pub use tensorcell_ir::{DType, Dim, Module, Op, TensorType, Type};

    /// Turns memory that the system refuses into an error, around methods that cannot return one.
    pub mod memory {
        pub use tensorcell_ir::memory::catch;
    }

    /// Parses and prints the text form of models, tensors and types.
    pub mod text {
        pub use tensorcell_ir::text::{
            ParseError, Style, parse, parse_tensor, parse_type, print, print_type, print_with,
        };
    }
}
