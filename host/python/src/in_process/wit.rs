//! Python bindings of the WIT package, made from its text. So a new function or type needs no code here.

use std::collections::HashMap;
use std::sync::Arc;

use include_dir::{Dir, include_dir};
use pyo3::exceptions::{PyAttributeError, PyTypeError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;
use tensorcell_sandbox::native::Value;
use wit_parser::{Resolve, SourceMap, Type as Wit, TypeDefKind, TypeId};

use super::imports::HostFunction;
use super::values::{Numbers, Type};
use crate::errors::refusal;

static WIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../wit");

pyo3::import_exception!(tensorcell._bindings, ResultError);

/// The functions and the classes of a WIT interface, by their names in Python.
#[pyfunction]
pub fn interface<'py>(py: Python<'py>, name: &str, connection: Py<PyAny>) -> PyResult<Bound<'py, PyDict>> {
    let name = name.replace('_', "-");
    let interface = Package::get(py)?.interface(&name)?;
    let members = interface.classes.bind(py).copy()?;
    for (function, signature) in &interface.functions {
        let bound = HostFunction {
            interface: name.clone(),
            name: function.clone(),
            signature: signature.clone(),
            connection: connection.clone_ref(py),
            gil_policy: Default::default(),
        };
        members.set_item(function, bound)?;
    }
    Ok(members)
}

pub struct Signature {
    /// A tuple.
    pub params: Type,
    result: Option<Arc<Type>>,
}

impl Signature {
    /// What the function returns to Python. The error of a `result` is raised as `ResultError`.
    pub fn results_to_python<'py>(&self, py: Python<'py>, results: Value) -> PyResult<Bound<'py, PyAny>> {
        match (self.result.as_deref(), results.into_fields(1).and_then(|mut fields| fields.next())) {
            (Some(Type::Result(ok, _)), Some(Value::Case(0, Some(payload)))) => ok.to_python(py, *payload),
            (Some(Type::Result(_, error)), Some(Value::Case(_, Some(payload)))) => {
                Err(ResultError::new_err((error.to_python(py, *payload)?.unbind(),)))
            }
            (Some(ty), Some(result)) => ty.to_python(py, result),
            _ => Ok(py.None().into_bound(py)),
        }
    }

    /// The reverse of [`results_to_python`](Self::results_to_python).
    pub fn results_from_python(&self, py: Python<'_>, returned: PyResult<Bound<'_, PyAny>>) -> PyResult<Value> {
        let case = |index, payload| Value::Case(index, Some(Box::new(payload)));
        Ok(Value::List(match (self.result.as_deref(), returned) {
            (Some(Type::Result(ok, _)), Ok(returned)) => vec![case(0, ok.to_value(&returned)?)],
            (Some(Type::Result(_, error)), Err(raised)) if raised.is_instance_of::<ResultError>(py) => {
                vec![case(1, error.to_value(&raised.value(py).getattr("value")?)?)]
            }
            (Some(ty), returned) => vec![ty.to_value(&returned?)?],
            (None, returned) => returned.map(|_| Vec::new())?,
        }))
    }
}

pub struct Package(HashMap<String, Interface>);

struct Interface {
    classes: Py<PyDict>,
    functions: HashMap<String, Arc<Signature>>,
}

impl Package {
    pub fn get(py: Python<'_>) -> PyResult<&'static Self> {
        static PACKAGE: PyOnceLock<Package> = PyOnceLock::new();
        PACKAGE.get_or_try_init(py, || {
            let resolve = parse().ok_or_else(|| refusal("the embedded WIT is not valid"))?;
            let mut builder =
                Builder { resolve: &resolve, module: py.import("tensorcell._bindings")?, made: HashMap::new() };
            let named = resolve.interfaces.iter().filter_map(|(_, it)| Some((it.name.clone()?, it)));
            named.map(|(name, it)| Ok((name, builder.interface(it)?))).collect::<PyResult<_>>().map(Self)
        })
    }

    fn interface(&self, name: &str) -> PyResult<&Interface> {
        self.0.get(name).ok_or_else(|| PyAttributeError::new_err(format!("the WIT has no interface {name}")))
    }

    pub fn signature(&self, interface: &str, function: &str) -> PyResult<&Signature> {
        let found = self.interface(interface)?.functions.get(function).map(Arc::as_ref);
        found.ok_or_else(|| PyAttributeError::new_err(format!("the WIT has no function {interface}.{function}")))
    }
}

fn parse() -> Option<Resolve> {
    let mut sources = SourceMap::new();
    for file in WIT.files() {
        sources.push(file.path(), file.contents_utf8()?);
    }
    let mut resolve = Resolve::default();
    resolve.push_group(sources.parse().ok()?).ok()?;
    Some(resolve)
}

struct Builder<'a, 'py> {
    resolve: &'a Resolve,
    /// It has the functions that make classes.
    module: Bound<'py, PyModule>,
    made: HashMap<TypeId, Arc<Type>>,
}

impl Builder<'_, '_> {
    fn interface(&mut self, interface: &wit_parser::Interface) -> PyResult<Interface> {
        let classes = PyDict::new(self.module.py());
        for &id in interface.types.values() {
            for class in self.ty(Wit::Id(id))?.classes() {
                classes.set_item(class.getattr(self.module.py(), "__name__")?, class)?;
            }
        }
        let mut functions = HashMap::new();
        for (name, function) in &interface.functions {
            let params = Type::Tuple(self.types(function.params.iter().map(|param| param.ty))?);
            let result = function.result.map(|ty| self.ty(ty)).transpose()?;
            functions.insert(name.clone(), Arc::new(Signature { params, result }));
        }
        Ok(Interface { classes: classes.unbind(), functions })
    }

    fn types(&mut self, types: impl Iterator<Item = Wit>) -> PyResult<Vec<Arc<Type>>> {
        types.map(|ty| self.ty(ty)).collect()
    }

    fn ty(&mut self, ty: Wit) -> PyResult<Arc<Type>> {
        Ok(Arc::new(match ty {
            Wit::Bool => Type::Bool,
            Wit::U8 => Type::Integer(0..=u8::MAX.into()),
            Wit::U32 => Type::Integer(0..=u32::MAX.into()),
            Wit::U64 => Type::Integer(0..=u64::MAX.into()),
            Wit::S32 => Type::Integer(i32::MIN.into()..=i32::MAX.into()),
            Wit::S64 => Type::Integer(i64::MIN.into()..=i64::MAX.into()),
            Wit::F32 | Wit::F64 => Type::Float,
            Wit::String => Type::String,
            Wit::Id(id) => {
                if !self.made.contains_key(&id) {
                    let defined = self.define(id)?;
                    self.made.insert(id, defined);
                }
                return Ok(self.made[&id].clone());
            }
            other => return Err(unsupported(other)),
        }))
    }

    fn define(&mut self, id: TypeId) -> PyResult<Arc<Type>> {
        let definition = &self.resolve.types[id];
        let name = definition.name.as_deref();
        Ok(Arc::new(match &definition.kind {
            TypeDefKind::Type(alias) => return self.ty(*alias),
            TypeDefKind::List(item) => match self.numbers(*item) {
                Some(numbers) => Type::Numbers(numbers),
                None => Type::List(self.ty(*item)?),
            },
            TypeDefKind::Option(payload) => Type::Option(self.ty(*payload)?),
            TypeDefKind::Tuple(tuple) => Type::Tuple(self.types(tuple.types.iter().copied())?),
            TypeDefKind::Result(result) => {
                let mut payload = |ty: Option<Wit>| ty.map_or(Ok(Arc::new(Type::Unit)), |ty| self.ty(ty));
                Type::Result(payload(result.ok)?, payload(result.err)?)
            }
            TypeDefKind::Record(record) => {
                let names = Vec::from_iter(record.fields.iter().map(|field| &field.name));
                let class = self.module.call_method1("record", (name, names))?;
                let names: Vec<_> = class.getattr("__match_args__")?.extract()?;
                let types = self.types(record.fields.iter().map(|field| field.ty))?;
                Type::Record(class.unbind(), names.into_iter().zip(types).collect())
            }
            TypeDefKind::Enum(cases) => {
                let names = Vec::from_iter(cases.cases.iter().map(|case| &case.name));
                let class = self.module.call_method1("enum", (name, names))?;
                let members = class.try_iter()?.map(|member| Ok(member?.unbind())).collect::<PyResult<_>>()?;
                Type::Enum(class.unbind(), members)
            }
            TypeDefKind::Variant(variant) => {
                let mut cases = Vec::new();
                for case in &variant.cases {
                    let class = self.module.call_method1("case", (name, &case.name, case.ty.is_some()))?;
                    cases.push((class.unbind(), case.ty.map(|ty| self.ty(ty)).transpose()?));
                }
                let classes = Vec::from_iter(cases.iter().map(|(class, _)| class));
                Type::Variant(self.module.call_method1("variant", (name, classes))?.unbind(), cases)
            }
            other => return Err(unsupported(other)),
        }))
    }

    /// The kind of a list of `item`, if that is held in one buffer.
    fn numbers(&self, item: Wit) -> Option<Numbers> {
        match item {
            Wit::U8 => Some(Numbers::U8),
            Wit::U32 => Some(Numbers::U32),
            Wit::U64 => Some(Numbers::U64),
            Wit::S64 => Some(Numbers::S64),
            Wit::F32 => Some(Numbers::F32),
            Wit::F64 => Some(Numbers::F64),
            Wit::Id(id) if let TypeDefKind::Type(alias) = self.resolve.types[id].kind => self.numbers(alias),
            _ => None,
        }
    }
}

fn unsupported(ty: impl std::fmt::Debug) -> PyErr {
    PyTypeError::new_err(format!("the WIT uses {ty:?}, which has no form in process"))
}
