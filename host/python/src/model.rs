//! Models, and passes over them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use tensorcell::{Cancel, Check, PassSpec, SaveOptions};
use tensorcell_ir::text::print_type;
use tensorcell_ir::{Module, Type, memory};

use crate::analysis::{Tables, Totals};
use crate::arrays::{TensorArg, to_py_bytes};
use crate::calls::{catch_panic, run_in_background, run_on_this_thread, save_in_background};
use crate::errors::raise;
use crate::pipeline::Pipeline;
use crate::plugin::{Limits, Plugin};
use crate::types::{Size, input_shape};

#[pyclass(frozen, module = "tensorcell._native")]
pub struct Model(pub Arc<tensorcell::Model>);

/// A choice of passes, as `tensorcell._passes` makes it.
#[derive(FromPyObject)]
pub struct Passes {
    plugins: Vec<Py<Plugin>>,
    selected: Vec<(String, Vec<(String, OptionValue)>)>,
    skipped: Vec<String>,
    limits: Limits,
    allow_unchecked: bool,
    shapes: Vec<(String, Vec<Option<Size>>)>,
    pipeline: Option<Py<Pipeline>>,
}

#[derive(FromPyObject)]
enum OptionValue {
    Text(String),
    Names(Vec<String>),
}

fn pass_spec((name, options): (String, Vec<(String, OptionValue)>)) -> PassSpec {
    options.into_iter().fold(PassSpec::new(name), |spec, (key, value)| match value {
        OptionValue::Text(text) => spec.with(key, text),
        OptionValue::Names(names) => spec.with_list(key, names),
    })
}

impl Passes {
    /// Does `work` with them in the background, or on the calling thread if a plugin is a Python function.
    pub fn run<T: Send + 'static>(
        self,
        py: Python<'_>,
        work: impl FnOnce(tensorcell::Passes) -> PyResult<T> + Send + 'static,
    ) -> PyResult<T> {
        let is_in_process = self.plugins.iter().any(|plugin| plugin.get().0.sandbox().is_native());
        let work = move |cancel: &Cancel| work(self.with(cancel).map_err(raise)?);
        if is_in_process { run_on_this_thread(py, work) } else { run_in_background(py, work) }
    }

    fn with(self, cancel: &Cancel) -> tensorcell::Result<tensorcell::Passes> {
        let mut passes = tensorcell::Passes::default();
        passes.plugins = self.plugins.iter().map(|plugin| plugin.get().0.clone()).collect();
        passes.selected = self.selected.into_iter().map(pass_spec).collect();
        passes.allow_unchecked = self.allow_unchecked;
        passes.skipped = self.skipped;
        passes.limits = self.limits.into();
        passes.cancel = cancel.clone();
        passes.shapes = self.shapes.into_iter().map(input_shape).collect();
        match self.pipeline {
            Some(pipeline) => passes.pipeline(&pipeline.get().0),
            None => Ok(passes),
        }
    }
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf, params: Option<PathBuf>) -> PyResult<Self> {
        run_in_background(py, move |_| {
            Ok(Self(tensorcell::Model::load_with_params(path, params).map_err(raise)?.into()))
        })
    }

    fn is_mxnet(&self) -> bool {
        self.0.is_mxnet()
    }

    fn with_inputs_like(&self, inputs: Vec<(String, TensorArg)>) -> Self {
        let inputs = Vec::from_iter(inputs.into_iter().map(|(name, given)| (name, given.0)));
        Self(tensorcell::Model::clone(&self.0).with_inputs_like(&inputs).into())
    }

    fn files(&self) -> Vec<PathBuf> {
        self.0.files()
    }

    fn notes(&self) -> Vec<String> {
        self.0.notes().iter().map(crate::errors::worded).collect()
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        let bytes = py.detach(|| catch_panic(|| Ok(memory::copy(bytes))))?;
        run_in_background(py, move |_| Ok(Self(tensorcell::Model::from_bytes(bytes).map_err(raise)?.into())))
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let model = self.0.clone();
        to_py_bytes(py, &run_in_background(py, move |_| model.to_bytes().map_err(raise))?)
    }

    fn save(&self, py: Python<'_>, path: PathBuf, external_data: bool) -> PyResult<()> {
        let model = self.0.clone();
        let mut options = SaveOptions::default();
        options.external_data = external_data;
        save_in_background(py, move || model.save_with(path, &options).map(drop))
    }

    fn outline(&self, py: Python<'_>) -> PyResult<String> {
        let model = self.0.clone();
        run_in_background(py, move |_| model.outline().map_err(raise))
    }

    /// `check` holds the inputs on which to check the standard passes. An empty list means generated samples.
    fn optimize(
        &self,
        py: Python<'_>,
        passes: Passes,
        check: Option<Vec<(String, TensorArg)>>,
    ) -> PyResult<(Self, Report)> {
        let model = self.0.clone();
        passes.run(py, move |mut passes| {
            check_on(&mut passes, check);
            let (model, report) = Arc::unwrap_or_clone(model).optimize_with(&passes).map_err(raise)?;
            Ok((Self(model.into()), Report::of(report)))
        })
    }

    fn analyze(&self, py: Python<'_>, passes: Passes, check: Option<Vec<(String, TensorArg)>>) -> PyResult<Report> {
        let model = self.0.clone();
        passes.run(py, move |mut passes| {
            check_on(&mut passes, check);
            Ok(Report::of(Arc::unwrap_or_clone(model).analyze_with(&passes).map_err(raise)?))
        })
    }

    fn ports(&self) -> (Vec<Port>, Vec<Port>) {
        (Port::all(&self.0.inputs()), Port::all(&self.0.outputs()))
    }

    /// The fields of each `tensorcell.PluginRecord`, in order.
    fn plugins(&self) -> Vec<(String, String, String, Option<String>, bool)> {
        let fields = |it: tensorcell::PluginRecord| {
            let sha256 = it.sha256.map(String::from);
            (it.operator.to_string(), it.name.into(), it.version.into(), sha256, !it.fallbacks.is_empty())
        };
        self.0.plugins().into_iter().map(fields).collect()
    }

    /// The fields of a `tensorcell.ModelMetadata`, in order.
    fn metadata(&self) -> (String, &str, String, String, String, i64, BTreeMap<&str, &str>) {
        let about = self.0.about();
        let module = self.0.module();
        let custom = module.header.metadata.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
        let name = module[Module::MAIN].name.as_str();
        (about.producer, name, about.domain, about.description, about.graph_description, about.version, custom)
    }
}

fn check_on(passes: &mut tensorcell::Passes, inputs: Option<Vec<(String, TensorArg)>>) {
    passes.check |= inputs.is_some();
    passes.check_inputs = inputs.into_iter().flatten().map(|(name, given)| (name, given.0)).collect();
}

/// The fields of a `tensorcell.Port`.
#[derive(IntoPyObject)]
pub struct Port {
    name: String,
    r#type: String,
    shape: Vec<Option<Size>>,
    optional: bool,
    _text: String,
}

impl Port {
    pub fn all(ports: &[tensorcell::Port]) -> Vec<Self> {
        let port = |port: &tensorcell::Port| {
            let held = if let Type::Optional(inner) = &port.ty { inner } else { &port.ty };
            let dims = held
                .elements()
                .filter(|_| !matches!(held, Type::Sparse(_)))
                .and_then(|tensor| tensor.dims.as_deref())
                .unwrap_or_default();
            let name = port.name.clone();
            let shape = dims.iter().map(Size::of).collect();
            Self { name, r#type: onnx_name(&port.ty), shape, optional: port.optional, _text: print_type(&port.ty) }
        };
        ports.iter().map(port).collect()
    }
}

/// A type as ONNX and onnxruntime write it, such as `tensor(float)`.
fn onnx_name(ty: &Type) -> String {
    let element = |dtype: tensorcell::DType| match crate::arrays::numpy_name(dtype) {
        Some("float32") => "float".into(),
        Some("float64") => "double".into(),
        Some("float8_e8m0fnu" | "float6_e2m3fn" | "float6_e3m2fn" | "float4_e2m1fn") => {
            dtype.name().replacen('f', "float", 1)
        }
        name => name.unwrap_or(dtype.name()).replace('_', ""),
    };
    match ty {
        Type::Tensor(tensor) => format!("tensor({})", element(tensor.dtype)),
        Type::Sparse(tensor) => format!("sparse_tensor({})", element(tensor.dtype)),
        Type::Sequence(inner) => format!("seq({})", onnx_name(inner)),
        Type::Optional(inner) => format!("optional({})", onnx_name(inner)),
        Type::Map(key, inner) => format!("map({},{})", element(*key), onnx_name(inner)),
        Type::Plain(_) => onnx_name(&ty.as_operand()),
        _ => ty.to_string(),
    }
}

/// The fields of a `tensorcell.Report`.
#[derive(IntoPyObject)]
pub struct Report {
    passes: Vec<PassReport>,
    left_out: Vec<String>,
    unsettled: Vec<String>,
    warnings: Vec<String>,
    /// The totals and tables of each pass, as the command prints them.
    printed: Vec<String>,
}

/// The fields of a `tensorcell.PassReport`, which are the keys of the command's JSON.
#[derive(IntoPyObject)]
struct PassReport {
    name: String,
    plugin: String,
    runs: usize,
    changed: bool,
    nodes_added: BTreeMap<String, usize>,
    nodes_removed: BTreeMap<String, usize>,
    nodes_edited: usize,
    constants_added: usize,
    constants_removed: usize,
    inputs_added: Vec<String>,
    model_changes: Vec<String>,
    /// The node, its operator, the reason's name and its text.
    unfolded: Vec<(String, String, &'static str, String)>,
    check: &'static str,
    check_reason: Option<String>,
    tolerance: Option<f64>,
    log: Vec<String>,
    seconds: f64,
    fuel: u64,
    peak_memory_bytes: u64,
    totals: Totals,
    tables: Tables,
}

impl Report {
    fn of(report: tensorcell::Report) -> Self {
        let entry = |pass: tensorcell::PassReport| PassReport {
            changed: pass.changed(),
            check: pass.check.name(),
            check_reason: matches!(pass.check, Check::Impossible(_))
                .then(|| crate::errors::worded(&pass.check.message())),
            tolerance: pass.tolerance,
            name: pass.pass,
            plugin: pass.plugin,
            runs: pass.runs,
            nodes_added: pass.added,
            nodes_removed: pass.removed,
            nodes_edited: pass.edited,
            constants_added: pass.constants_added,
            constants_removed: pass.constants_removed,
            inputs_added: pass.inputs_added,
            model_changes: pass.model_changes,
            unfolded: Vec::from_iter(
                pass.unfolded
                    .into_iter()
                    .map(|it| (it.node, it.operator, it.reason.name(), crate::errors::worded(&it.reason.message()))),
            ),
            log: pass.log,
            seconds: pass.time.as_secs_f64(),
            fuel: pass.fuel,
            peak_memory_bytes: pass.peak_memory,
            totals: Totals(pass.analysis.totals),
            tables: Tables(pass.analysis.tables),
        };
        let printed = report.passes.iter().map(|pass| pass.analysis.to_string()).collect();
        let passes = report.passes.into_iter().map(entry).collect();
        Self { passes, left_out: report.left_out, unsettled: report.unsettled, warnings: report.warnings, printed }
    }
}
