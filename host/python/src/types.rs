//! Types. Python builds them as text, so that the text form alone decides which are well-formed.

use pyo3::prelude::*;
use tensorcell::DType;
use tensorcell_ir::{self as ir, Dim, text};

use crate::arrays::numpy_name;
use crate::errors::refusal;

#[pyclass(frozen, module = "tensorcell._native")]
pub struct Type(pub ir::Type);

#[derive(FromPyObject, IntoPyObject)]
pub enum Size {
    Known(i64),
    Named(String),
}

impl Size {
    pub fn of(dim: &Dim) -> Option<Self> {
        dim.known().filter(|&size| size >= 0).map(Self::Known).or_else(|| Some(Self::Named(dim.name()?.to_string())))
    }
}

/// `None` is a dynamic size without a name.
pub fn input_shape((name, sizes): (String, Vec<Option<Size>>)) -> tensorcell::InputShape {
    let dim = |size| match size {
        Some(Size::Known(size)) => Dim::Known(size),
        Some(Size::Named(name)) => Dim::named(name),
        None => Dim::Unknown,
    };
    tensorcell::InputShape::new(name, sizes.into_iter().map(dim))
}

#[pymethods]
impl Type {
    #[new]
    fn new(source: &str) -> PyResult<Self> {
        let ty = text::parse_type(source).map_err(|error| refusal(format!("{source:?} is not a type: {error}")))?;
        Ok(Self(
            ty.map_dims(&|_, dim| if dim.known().is_some_and(|size| size < 0) { Dim::Unknown } else { dim.clone() }),
        ))
    }

    /// The text form's name for an element type that NumPy or the text form calls `name`.
    #[staticmethod]
    fn element_name(name: &str) -> Option<&'static str> {
        DType::ALL.iter().find(|&&dtype| dtype.name() == name || numpy_name(dtype) == Some(name)).map(|it| it.name())
    }

    fn text(&self) -> String {
        text::print_type(&self.0)
    }

    fn kind(&self) -> &'static str {
        self.0.kind()
    }

    /// Whether it is plain, a tensor, and composite.
    fn predicates(&self) -> (bool, bool, bool) {
        (self.0.is_pod(), self.0.is_tensor(), self.0.is_composite())
    }

    fn dtype(&self) -> Option<&'static str> {
        let dtype = self.0.dtype();
        (dtype != DType::Undefined).then(|| numpy_name(dtype).unwrap_or(dtype.name()))
    }

    fn shape(&self) -> Option<Vec<Option<Size>>> {
        Some(self.0.elements()?.dims.as_ref()?.iter().map(Size::of).collect())
    }

    fn levels(&self) -> usize {
        if let ir::Type::Ragged(_, levels) = self.0 { levels } else { 0 }
    }

    fn parts(&self) -> Vec<String> {
        self.0.parts().iter().map(text::print_type).collect()
    }

    fn agrees(&self, other: &Self) -> bool {
        self.0.agrees(&other.0)
    }
}
