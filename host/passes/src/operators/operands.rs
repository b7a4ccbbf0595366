//! The functions of the WIT interface `operands`.

use std::sync::Arc;

use foldhash::HashMap;
use tensorcell_ir::{Attributes, DType, Dim, Fact, Facts, Shape, Site, TensorType};
use tensorcell_sandbox::{ErrorKind, Host, Imports, Meter};
use wasmtime::component::WasmList;

use crate::editor::{Answer, FUEL_PER_EDIT, FUEL_PER_VISIT};
use crate::imports::data::{self, AttributeValue, Dimension};

/// A copy takes about a nanosecond for this many bytes.
const BYTES_PER_FUEL: usize = 8;

/// What stays the same from one call for a node to the next.
#[derive(Default)]
pub(super) struct Node {
    version: i64,
    attributes: Attributes,
    outputs: usize,
}

impl Node {
    pub fn of(site: &Site<'_>) -> Arc<Self> {
        Arc::new(Self { version: site.version, attributes: site.attributes.clone(), outputs: site.outputs })
    }
}

/// The host's side of one call of a rule or a kernel.
#[derive(Default)]
pub(super) struct Operands {
    pub node: Arc<Node>,
    /// Tensors of known element type and rank.
    pub inputs: Vec<Option<Fact>>,
    pub task: Task,
}

#[derive(Default)]
pub(super) enum Task {
    #[default]
    Idle,
    /// `symbols` are those that the guest has been given, by their text.
    Rule { symbols: HashMap<String, Dim>, types: Vec<Option<Fact>> },
    /// `sizes` are those of the inputs, in bytes.
    Kernel { sizes: Vec<usize>, sinks: Vec<Sink> },
}

/// An output as the rule gave it, and how many of its bytes the kernel has.
pub(super) struct Sink {
    pub dtype: DType,
    pub shape: Shape,
    pub size: usize,
    pub written: usize,
}

fn tensor_type(dtype: DType, shape: &[usize]) -> TensorType {
    TensorType::new(dtype, shape.iter().map(|&size| Dim::from(size)))
}

fn only_in(place: &str) -> ErrorKind {
    ErrorKind::misuse(format!("only {place} may call this"))
}

impl Operands {
    /// What the rule gave, once it has ended.
    pub fn take_types(&mut self) -> Answer<Facts> {
        let Task::Rule { types, .. } = std::mem::take(&mut self.task) else { return Err(only_in("a rule")) };
        let missing = |index| ErrorKind::misuse(format!("its rule gives output {index} no type"));
        types.into_iter().enumerate().map(|(index, fact)| fact.ok_or_else(|| missing(index))).collect()
    }

    /// Outputs hold leftovers until they are written, so each must be filled to its end.
    pub fn check_written(&mut self) -> Answer<()> {
        match self.sinks()?.iter().enumerate().find(|(_, sink)| sink.written != sink.size) {
            Some((index, sink)) => Err(sink.wrong_length(index, sink.written)),
            None => Ok(()),
        }
    }

    fn input(&self, index: u32) -> Answer<&Fact> {
        let input = self.inputs.get(index as usize).and_then(Option::as_ref);
        input.ok_or_else(|| ErrorKind::misuse(format!("the node has no input {index}")))
    }

    fn sinks(&mut self) -> Answer<&mut [Sink]> {
        if let Task::Kernel { sinks, .. } = &mut self.task { Ok(sinks) } else { Err(only_in("a kernel")) }
    }

    fn sink(&mut self, index: u32) -> Answer<&Sink> {
        self.sinks()?.get(index as usize).ok_or_else(|| ErrorKind::misuse(format!("the node has no output {index}")))
    }

    /// Dimensions for the guest. Symbolic ones are noted, so that it can give them back.
    fn show(&mut self, meter: &mut Meter, dims: Vec<Dim>) -> Answer<Vec<Dimension>> {
        meter.charge_each(dims.len(), FUEL_PER_VISIT)?;
        let show = |dim: Dim| {
            let shown = Dimension::from_ir(meter, &dim)?;
            if let (Dimension::Symbolic(text), Task::Rule { symbols, .. }) = (&shown, &mut self.task) {
                meter.charge(FUEL_PER_EDIT)?;
                match symbols.insert(text.clone(), dim.clone()) {
                    None => meter.allocate(text.len() + 512)?,
                    // A model's name for a size may read like another size's formula.
                    Some(other) if other != dim => _ = symbols.insert(text.clone(), Dim::Unknown),
                    Some(_) => {}
                }
            }
            Ok(shown)
        };
        dims.into_iter().map(show).collect()
    }

    fn resolve(&self, meter: &mut Meter, dimension: Dimension) -> Answer<Dim> {
        let Task::Rule { symbols, .. } = &self.task else { return Err(only_in("a rule")) };
        match dimension {
            Dimension::Fixed(size) => Ok(Dim::Known(size)),
            Dimension::Unknown => Ok(Dim::Unknown),
            Dimension::Symbolic(text) => {
                meter.charge_each(text.len(), 1)?;
                let stray = || ErrorKind::misuse(format!("the size `{text:.600}` is not one that the host gave"));
                symbols.get(&text).cloned().ok_or_else(stray)
            }
        }
    }

    fn combine(&mut self, meter: &mut Meter, (how, a, b): (String, Dimension, Dimension)) -> Answer<(Dimension,)> {
        meter.charge(FUEL_PER_EDIT + how.len() as u64)?;
        let (a, b) = (self.resolve(meter, a)?, self.resolve(meter, b)?);
        let dim = match (how.as_str(), a.known(), b.known()) {
            ("+", ..) => &a + &b,
            ("-", ..) => &a - &b,
            ("*", ..) => &a * &b,
            ("/", _, Some(divisor)) => a.div_floor(divisor),
            ("/", ..) => a.div_exact(&b).unwrap_or(Dim::Unknown),
            ("broadcast", Some(1), _) => b,
            ("broadcast", _, Some(1)) => a,
            ("broadcast", Some(_), Some(_)) if a != b => Dim::Unknown,
            ("broadcast", Some(_), _) => a,
            ("broadcast", _, Some(_)) => b,
            ("broadcast", ..) => a.broadcast(&b),
            _ => return Err(ErrorKind::misuse(format!("`{how}` is not +, -, *, / or broadcast"))),
        };
        Ok((self.show(meter, vec![dim])?.remove(0),))
    }

    fn set_type(&mut self, meter: &mut Meter, (index, dtype, shape): (u32, u32, Vec<Dimension>)) -> Answer<()> {
        data::check_rank(shape.len())?;
        meter.charge_each(shape.len(), FUEL_PER_VISIT)?;
        let dims = shape.into_iter().map(|dimension| self.resolve(meter, dimension)).collect::<Answer<Vec<_>>>()?;
        let (dtype, is_negative) = (data::element_type(dtype)?, dims.iter().any(|dim| dim.known().unwrap_or(0) < 0));
        let fact = Fact::tensor(dtype, dims);
        if dtype == DType::String || is_negative {
            return Err(ErrorKind::misuse(format!("output {index} cannot be {}", fact.ty)));
        }
        let Task::Rule { types, .. } = &mut self.task else { return Err(only_in("a rule")) };
        types.get_mut(index as usize).into_iter().for_each(|slot| *slot = Some(fact.clone()));
        Ok(())
    }
}

impl Sink {
    fn wrong_length(&self, index: usize, given: usize) -> ErrorKind {
        let (ty, size) = (tensor_type(self.dtype, &self.shape), self.size);
        ErrorKind::misuse(format!("output {index} is {ty}, which takes {size} bytes, but the kernel gave {given}"))
    }
}

impl Host for Operands {
    fn define(interface: &str, imports: &mut Imports<'_, Self>) -> wasmtime::Result<bool> {
        if interface != "operands" {
            return Ok(false);
        }
        imports.define("domain-version", |it, _, ()| Ok((it.node.version,)))?;
        imports.define("read-attribute", |it, meter, (name,): (String,)| {
            meter.charge_each(name.len() + it.node.attributes.0.len(), FUEL_PER_VISIT)?;
            Ok((it.node.attributes.get(&name).map_or(Ok(None), |value| AttributeValue::from_ir(meter, value))?,))
        })?;
        imports.define("input-count", |it, _, ()| Ok((it.inputs.len() as u32,)))?;
        imports.define("output-count", |it, _, ()| Ok((it.node.outputs as u32,)))?;
        imports.define("input-type", |it, _, (index,)| Ok((it.input(index).map_or(0, |fact| fact.dtype() as u32),)))?;
        imports.define("input-shape", |it, meter, (index,)| {
            Ok((it.show(meter, it.input(index)?.dims().unwrap_or_default().to_vec())?,))
        })?;

        imports.define("input-elements", |it, meter, (index,)| match it.task {
            Task::Rule { .. } => Ok((it.input(index)?.elements().map(|dims| it.show(meter, dims)).transpose()?,)),
            _ => Err(only_in("a rule")),
        })?;
        imports.define("combine", Self::combine)?;
        imports.define("set-output-type", Self::set_type)?;

        imports.define("output-type", |it, _, (index,)| Ok((it.sink(index)?.dtype as u32,)))?;
        imports.define("output-shape", |it, _, (index,)| {
            Ok((Vec::from_iter(it.sink(index)?.shape.iter().map(|&size| size as u64)),))
        })?;
        imports.define_read("read-input", |it, meter, (index, offset, length): (u32, u64, u32)| {
            it.input(index)?;
            let Task::Kernel { sizes, .. } = &it.task else { return Err(only_in("a kernel")) };
            let within = |position: u64| position.min(sizes[index as usize] as u64) as usize;
            let range = within(offset)..within(offset.saturating_add(length.into()));
            meter.charge_each(range.len() / BYTES_PER_FUEL, 1)?;
            Ok((index as usize, range))
        })?;
        imports.define_write("write-output", |it, meter, piece: (u32, u32, Vec<u64>, WasmList<u8>)| {
            let (index, dtype, shape, bytes) = (piece.0 as usize, piece.1, piece.2, piece.3);
            meter.charge_each(shape.len() + bytes.len() / BYTES_PER_FUEL, 1)?;
            let Some(sink) = it.sinks()?.get_mut(index) else { return Ok(None) };
            let (dtype, shape) = (data::element_type(dtype)?, data::shape(&shape)?);
            if (dtype, &shape) != (sink.dtype, &sink.shape) {
                let (given, due) = (tensor_type(dtype, &shape), tensor_type(sink.dtype, &sink.shape));
                return Err(ErrorKind::misuse(format!(
                    "the kernel gave {given} for output {index}, but the rule {due}"
                )));
            }
            let offset = sink.written;
            sink.written += bytes.len();
            if sink.written > sink.size {
                return Err(sink.wrong_length(index, sink.written));
            }
            Ok(Some((bytes, index, offset)))
        })?;
        Ok(true)
    }
}
