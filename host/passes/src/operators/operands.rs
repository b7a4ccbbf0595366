//! The WIT interface `operands`.

use std::sync::Arc;

use foldhash::HashMap;
use tensorcell_arrays::{Array, Arrays, HasArrays};
use tensorcell_ir::{Attributes, Bytes, DType, Dim, Fact, Facts, Shape, Site, Tensor, TensorType};
use tensorcell_sandbox::{BufferRange, ErrorKind, Guest, Host, HostResult, Imports, Meter, Metered};
use wasmtime::component::WasmList;

use crate::editor::{FUEL_PER_EDIT, FUEL_PER_VISIT};
use crate::imports::data;
use crate::wit;
use crate::wit::graph::{AttributeValue, Dimension};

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
    pub arrays: Arrays,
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

/// An output's type as the rule set it, and how many of its bytes the kernel has written.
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
    /// The types that the rule set, once it has returned.
    pub fn take_types(&mut self) -> HostResult<Facts> {
        let Task::Rule { types, .. } = std::mem::take(&mut self.task) else { return Err(only_in("a rule")) };
        let missing = |index| ErrorKind::misuse(format!("its rule gives output {index} no type"));
        types.into_iter().enumerate().map(|(index, fact)| fact.ok_or_else(|| missing(index))).collect()
    }

    /// Outputs hold stale data until they are written, so each must be filled to its end.
    pub fn check_written(&mut self) -> HostResult<()> {
        match self.sinks()?.iter().enumerate().find(|(_, sink)| sink.written != sink.size) {
            Some((index, sink)) => Err(sink.wrong_length(index, sink.written)),
            None => Ok(()),
        }
    }

    fn input(&self, index: u32) -> HostResult<&Fact> {
        let input = self.inputs.get(index as usize).and_then(Option::as_ref);
        input.ok_or_else(|| ErrorKind::misuse(format!("the node has no input {index}")))
    }

    fn sinks(&mut self) -> HostResult<&mut [Sink]> {
        if let Task::Kernel { sinks, .. } = &mut self.task { Ok(sinks) } else { Err(only_in("a kernel")) }
    }

    fn sink(&mut self, index: u32) -> HostResult<&Sink> {
        self.sinks()?.get(index as usize).ok_or_else(|| ErrorKind::misuse(format!("the node has no output {index}")))
    }

    /// Converts dimensions for the guest. Symbolic ones are recorded, so that it can pass them back.
    fn export_dims(&mut self, meter: &mut Meter, dims: Vec<Dim>) -> HostResult<Vec<Dimension>> {
        meter.charge_each(dims.len(), FUEL_PER_VISIT)?;
        let export = |dim: Dim| {
            let exported = Dimension::from_ir(meter, &dim)?;
            if let (Dimension::Symbolic(text), Task::Rule { symbols, .. }) = (&exported, &mut self.task) {
                meter.charge(FUEL_PER_EDIT)?;
                match symbols.insert(text.clone(), dim.clone()) {
                    None => meter.allocate(text.len() + 512)?,
                    // A model's name for a size may read like another size's formula.
                    Some(other) if other != dim => _ = symbols.insert(text.clone(), Dim::Unknown),
                    Some(_) => {}
                }
            }
            Ok(exported)
        };
        dims.into_iter().map(export).collect()
    }

    fn resolve(&self, meter: &mut Meter, dimension: Dimension) -> HostResult<Dim> {
        let Task::Rule { symbols, .. } = &self.task else { return Err(only_in("a rule")) };
        match dimension {
            Dimension::Fixed(size) => Ok(Dim::Known(size)),
            Dimension::Unknown => Ok(Dim::Unknown),
            Dimension::Symbolic(text) => {
                meter.charge_each(text.len(), 1)?;
                let unknown = || ErrorKind::misuse(format!("the size `{text:.600}` is not one that the host gave"));
                symbols.get(&text).cloned().ok_or_else(unknown)
            }
        }
    }

    /// Checks and charges for a read of an input, and returns the bytes that it covers.
    fn input_range(&self, meter: &mut Meter, index: u32, offset: u64, length: u32) -> HostResult<BufferRange> {
        self.input(index)?;
        let Task::Kernel { sizes, .. } = &self.task else { return Err(only_in("a kernel")) };
        let within = |position: u64| position.min(sizes[index as usize] as u64) as usize;
        let bytes = within(offset)..within(offset.saturating_add(length.into()));
        meter.charge_each(bytes.len() / BYTES_PER_FUEL, 1)?;
        Ok(BufferRange { buffer: index as usize, bytes })
    }

    /// Checks and charges for appending `length` bytes to an output, and returns where they go. An output that the
    /// node does not have is ignored.
    fn output_range(
        &mut self,
        meter: &mut Meter,
        index: u32,
        dtype: u32,
        shape: &[u64],
        length: usize,
    ) -> HostResult<Option<BufferRange>> {
        let index = index as usize;
        meter.charge_each(shape.len() + length / BYTES_PER_FUEL, 1)?;
        let Some(sink) = self.sinks()?.get_mut(index) else { return Ok(None) };
        let dtype = data::element_type(dtype)?;
        let shape = data::shape(shape)?;
        if dtype != sink.dtype || shape != sink.shape {
            let given = tensor_type(dtype, &shape);
            let expected = tensor_type(sink.dtype, &sink.shape);
            return Err(ErrorKind::misuse(format!(
                "the kernel gave {given} for output {index}, but the rule {expected}"
            )));
        }
        let offset = sink.written;
        sink.written += length;
        if sink.written > sink.size {
            return Err(sink.wrong_length(index, sink.written));
        }
        Ok(Some(BufferRange { buffer: index, bytes: offset..sink.written }))
    }
}

impl Sink {
    fn wrong_length(&self, index: usize, given: usize) -> ErrorKind {
        let ty = tensor_type(self.dtype, &self.shape);
        let size = self.size;
        ErrorKind::misuse(format!("output {index} is {ty}, which takes {size} bytes, but the kernel gave {given}"))
    }
}

impl HasArrays for Operands {
    fn arrays(&mut self) -> &mut Arrays {
        &mut self.arrays
    }
}

impl Host for Operands {
    fn define(interface: &str, imports: &mut Imports<'_, Guest<Self>>) -> wasmtime::Result<bool> {
        match interface {
            "operands" => {}
            "arrays" => return tensorcell_arrays::define(imports),
            _ => return Ok(false),
        }
        wit::operands::add_to_linker_instance::<_, Guest<Self>>(imports, Guest::metered)?;
        // The same as the methods below, but they copy straight between the tensors and the guest's memory.
        imports.define_read("read-input", |call, (index, offset, length)| {
            call.host.input_range(call.meter, index, offset, length)
        })?;
        imports.define_write("write-output", |call, (index, dtype, shape, data): (_, _, Vec<u64>, WasmList<u8>)| {
            let range = call.host.output_range(call.meter, index, dtype, &shape, data.len())?;
            Ok(range.map(|range| (data, range)))
        })?;
        Ok(true)
    }
}

impl wit::operands::Host for Metered<'_, Operands> {
    fn domain_version(&mut self) -> HostResult<i64> {
        Ok(self.host.node.version)
    }

    fn read_attribute(&mut self, name: String) -> HostResult<Option<AttributeValue>> {
        self.meter.charge_each(name.len() + self.host.node.attributes.0.len(), FUEL_PER_VISIT)?;
        self.host.node.attributes.get(&name).map_or(Ok(None), |value| AttributeValue::from_ir(self.meter, value))
    }

    fn input_count(&mut self) -> HostResult<u32> {
        Ok(self.host.inputs.len() as u32)
    }

    fn output_count(&mut self) -> HostResult<u32> {
        Ok(self.host.node.outputs as u32)
    }

    fn input_type(&mut self, index: u32) -> HostResult<u32> {
        Ok(self.host.input(index).map_or(0, |fact| fact.dtype() as u32))
    }

    fn input_shape(&mut self, index: u32) -> HostResult<Vec<Dimension>> {
        let dims = self.host.input(index)?.dims().unwrap_or_default().to_vec();
        self.host.export_dims(self.meter, dims)
    }

    fn input_elements(&mut self, index: u32) -> HostResult<Option<Vec<Dimension>>> {
        match self.host.task {
            Task::Rule { .. } => {
                self.host.input(index)?.elements().map(|dims| self.host.export_dims(self.meter, dims)).transpose()
            }
            _ => Err(only_in("a rule")),
        }
    }

    fn combine(&mut self, operation: String, a: Dimension, b: Dimension) -> HostResult<Dimension> {
        self.meter.charge(FUEL_PER_EDIT + operation.len() as u64)?;
        let a = self.host.resolve(self.meter, a)?;
        let b = self.host.resolve(self.meter, b)?;
        let dim = match (operation.as_str(), a.known(), b.known()) {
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
            _ => return Err(ErrorKind::misuse(format!("`{operation}` is not +, -, *, / or broadcast"))),
        };
        Ok(self.host.export_dims(self.meter, vec![dim])?.remove(0))
    }

    fn set_output_type(&mut self, index: u32, dtype: u32, shape: Vec<Dimension>) -> HostResult<()> {
        data::check_rank(shape.len())?;
        self.meter.charge_each(shape.len(), FUEL_PER_VISIT)?;
        let dims = shape
            .into_iter()
            .map(|dimension| self.host.resolve(self.meter, dimension))
            .collect::<HostResult<Vec<_>>>()?;
        let dtype = data::element_type(dtype)?;
        let is_negative = dims.iter().any(|dim| dim.known().unwrap_or(0) < 0);
        let fact = Fact::tensor(dtype, dims);
        if dtype == DType::String || is_negative {
            return Err(ErrorKind::misuse(format!("output {index} cannot be {}", fact.ty)));
        }
        let Task::Rule { types, .. } = &mut self.host.task else { return Err(only_in("a rule")) };
        types.get_mut(index as usize).into_iter().for_each(|slot| *slot = Some(fact.clone()));
        Ok(())
    }

    fn output_type(&mut self, index: u32) -> HostResult<u32> {
        Ok(self.host.sink(index)?.dtype as u32)
    }

    fn output_shape(&mut self, index: u32) -> HostResult<Vec<u64>> {
        Ok(Vec::from_iter(self.host.sink(index)?.shape.iter().map(|&size| size as u64)))
    }

    fn read_input(&mut self, index: u32, offset: u64, length: u32) -> HostResult<Vec<u8>> {
        let range = self.host.input_range(self.meter, index, offset, length)?;
        Ok(self.source(range)?.to_vec())
    }

    fn write_output(&mut self, index: u32, dtype: u32, shape: Vec<u64>, data: Vec<u8>) -> HostResult<()> {
        if let Some(range) = self.host.output_range(self.meter, index, dtype, &shape, data.len())? {
            self.sink(range)?.copy_from_slice(&data);
        }
        Ok(())
    }

    fn input_array(&mut self, index: u32) -> HostResult<u64> {
        let fact = self.host.input(index)?;
        let dtype = fact.dtype();
        let (Some(shape), Task::Kernel { sizes, .. }) = (fact.shape(), &self.host.task) else {
            return Err(only_in("a kernel"));
        };
        let source = self.source(BufferRange { buffer: index as usize, bytes: 0..sizes[index as usize] })?;
        // SAFETY: only `self.host.arrays` gets the bytes, and an operator has no call that passes an array on. Its
        // `Operands` are those of one call of the kernel, and are dropped before that call's borrow of its inputs ends.
        #[allow(unsafe_code)]
        let source = unsafe { std::slice::from_raw_parts(source.as_ptr(), source.len()) };
        let tensor = Tensor::from_bytes(dtype, &shape, Bytes::from_static(source)).map_err(ErrorKind::misuse)?;
        Ok(self.host.arrays.with(self.meter).insert(Array::shared(&tensor)?)?)
    }

    fn write_array(&mut self, index: u32, array: u64) -> HostResult<()> {
        let array = self.host.arrays.with(self.meter).get(array)?;
        let shape = Vec::from_iter(array.shape().iter().map(|&size| size as u64));
        let range = self.host.output_range(self.meter, index, array.dtype() as u32, &shape, array.byte_size())?;
        let Some(BufferRange { buffer, .. }) = range else { return Ok(()) };
        tensorcell_arrays::write(self, &array, |call, bytes| call.sink(BufferRange { buffer, bytes }))
    }
}

#[cfg(test)]
mod tests {
    use tensorcell_sandbox::BorrowedBuffers;

    use super::*;
    use crate::wit::operands::Host as _;

    #[test]
    fn imports_can_be_called_without_a_store() {
        let sinks = vec![Sink { dtype: DType::U8, shape: [2].into_iter().collect(), size: 2, written: 0 }];
        let inputs = vec![Some(Fact::tensor(DType::U8, [Dim::Known(3)]))];
        let mut operands = Operands { inputs, task: Task::Kernel { sizes: vec![3], sinks }, ..Operands::default() };
        let mut output = [0; 2];
        let mut buffers = BorrowedBuffers { sources: vec![&[1, 2, 3]], sinks: vec![&mut output] };
        let mut meter = Meter::unlimited();
        let mut host = Metered::new(&mut operands, &mut meter).with_buffers(&mut buffers);

        let tail = host.read_input(0, 1, 100).unwrap();
        host.write_output(0, DType::U8 as u32, vec![2], tail).unwrap();
        assert_eq!(host.input_shape(1).unwrap_err(), ErrorKind::misuse("the node has no input 1"));
        assert_eq!(output, [2, 3]);
    }
}
