//! The node that a type rule or a kernel is called for.

use std::ops::{Add, Deref, Div, Mul, Range, Sub};

use bytemuck::Pod;

use crate::wit::operands as host;
use crate::{Array, Attribute, Dim, ElementType, Result};

/// Small enough to stay in the L1 cache between its copy in and its copy out.
const PIECE_BYTES: usize = 16 << 10;

/// The Rust type of a tensor's elements.
pub trait Element: Pod {
    /// ONNX's number for it.
    const TYPE: ElementType;
}

macro_rules! elements {
    ($($type:ty => $name:ident),*) => {$(
        impl Element for $type {
            const TYPE: ElementType = ElementType::$name;
        }
    )*};
}

elements!(f32 => F32, f64 => F64, i8 => I8, i16 => I16, i32 => I32, i64 => I64);
elements!(u8 => U8, u16 => U16, u32 => U32, u64 => U64);

/// What both a [`Rule`] and a [`Kernel`] can read.
pub struct Operands(());

impl Operands {
    /// The attribute, if the node has it with this type.
    pub fn attribute<T: Attribute>(&self, name: &str) -> Option<T> {
        T::from_wit(host::read_attribute(name)?)
    }

    /// The version at which the model imports the operator's domain.
    pub fn opset(&self) -> i64 {
        host::domain_version()
    }

    /// How many inputs the node has, omitted ones included.
    pub fn input_count(&self) -> u32 {
        host::input_count()
    }

    /// How many outputs the node has, omitted ones included.
    pub fn output_count(&self) -> u32 {
        host::output_count()
    }

    /// Whether the node has this input.
    pub fn has_input(&self, input: u32) -> bool {
        self.element_type(input) != ElementType::UNKNOWN
    }

    /// An input's element type.
    pub fn element_type(&self, input: u32) -> ElementType {
        ElementType(host::input_type(input))
    }

    /// Fails unless an input has elements of this type.
    pub fn require<T: Element>(&self, input: u32) -> Result {
        if self.element_type(input) == T::TYPE {
            Ok(())
        } else {
            Err(format!("its input {input} must hold {}", std::any::type_name::<T>()).into())
        }
    }
}

/// A node as a type rule sees it. Its dimensions may be symbolic, and take `+`, `-`, `*` and `/`.
pub struct Rule(Operands);

impl Rule {
    pub(crate) const CURRENT: Self = Self(Operands(()));

    /// An input's dimensions.
    pub fn shape(&self, input: u32) -> Vec<Dim> {
        host::input_shape(input)
    }

    /// The elements of an input of up to 64 integers, if they are known yet. They are by the time the kernel runs.
    pub fn elements(&self, input: u32) -> Option<Vec<Dim>> {
        host::input_elements(input)
    }

    /// The size that two sizes broadcast to.
    pub fn broadcast(&self, a: &Dim, b: &Dim) -> Dim {
        host::combine("broadcast", a, b)
    }

    /// Gives an output's type.
    pub fn set_output(&self, output: u32, element_type: ElementType, shape: &[Dim]) {
        host::set_output_type(output, element_type.0, shape);
    }

    /// The rule of an operator whose output has the type of its first input.
    pub fn like_input(&self) -> Result {
        self.set_output(0, self.element_type(0), &self.shape(0));
        Ok(())
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident $sign:literal),*) => {$(
        /// Only in a type rule.
        impl $trait for &Dim {
            type Output = Dim;
            fn $method(self, other: &Dim) -> Dim {
                host::combine($sign, self, other)
            }
        }

        /// Only in a type rule.
        impl $trait<i64> for &Dim {
            type Output = Dim;
            fn $method(self, other: i64) -> Dim {
                host::combine($sign, self, &Dim::Fixed(other))
            }
        }
    )*};
}

arithmetic!(Add add "+", Sub sub "-", Mul mul "*", Div div "/");

/// A node as a kernel sees it.
pub struct Kernel(Operands);

impl Kernel {
    pub(crate) const CURRENT: Self = Self(Operands(()));

    /// An input's shape.
    pub fn shape(&self, input: u32) -> Vec<u64> {
        host::input_shape(input).iter().filter_map(Dim::fixed).map(|size| size as u64).collect()
    }

    /// The shape that the rule gave an output.
    pub fn output_shape(&self, output: u32) -> Vec<u64> {
        host::output_shape(output)
    }

    /// The element type that the rule gave an output.
    pub fn output_type(&self, output: u32) -> ElementType {
        ElementType(host::output_type(output))
    }

    /// All elements of an input, which must be of this type.
    pub fn read<T: Element>(&self, input: u32) -> Result<Elements<T>> {
        self.read_part(input, 0..u64::MAX)
    }

    /// Those elements of an input whose row-major positions are in `range`.
    pub fn read_part<T: Element>(&self, input: u32, range: Range<u64>) -> Result<Elements<T>> {
        self.require::<T>(input)?;
        let [start, end] = [range.start, range.end].map(|position| position.saturating_mul(size_of::<T>() as u64));
        Ok(Elements::new(self.read_bytes(input, start..end)))
    }

    /// Part of an input of any element type, as little-endian bytes.
    pub fn read_bytes(&self, input: u32, range: Range<u64>) -> Vec<u8> {
        host::read_input(input, range.start, range.end.saturating_sub(range.start).try_into().unwrap_or(u32::MAX))
    }

    /// Appends elements to an output, whose whole shape is `shape`.
    pub fn write<T: Element>(&self, output: u32, shape: &[u64], elements: &[T]) {
        self.write_bytes(output, T::TYPE, shape, bytemuck::cast_slice(elements));
    }

    /// Like [`write`](Self::write), for any element type.
    pub fn write_bytes(&self, output: u32, element_type: ElementType, shape: &[u64], bytes: &[u8]) {
        host::write_output(output, element_type.0, shape, bytes);
    }

    /// A whole input, as an array in the host.
    pub fn input_array(&self, input: u32) -> Array {
        Array(host::input_array(input))
    }

    /// Writes a whole output, which must have the type and the shape that the rule gave.
    pub fn write_array(&self, output: u32, array: &Array) {
        host::write_array(output, array.0);
    }

    /// The kernel of an element-wise operator: `change` turns each piece of the first input into that of the output.
    pub fn map<T: Element>(&self, mut change: impl FnMut(&mut [T])) -> Result {
        self.require::<T>(0)?;
        let shape = self.shape(0);
        for start in (0..shape.iter().product::<u64>() * size_of::<T>() as u64).step_by(PIECE_BYTES) {
            let mut piece = Elements::<T>::new(host::read_input(0, start, PIECE_BYTES as u32));
            change(&mut piece);
            self.write(0, &shape, &piece);
        }
        Ok(())
    }
}

impl Deref for Rule {
    type Target = Operands;
    fn deref(&self) -> &Operands {
        &self.0
    }
}

impl Deref for Kernel {
    type Target = Operands;
    fn deref(&self) -> &Operands {
        &self.0
    }
}

/// Elements in the plugin's own memory, to use as a slice.
pub struct Elements<T>(Storage<T>);

enum Storage<T> {
    /// Where the host put them. The default allocator aligns any block well enough.
    InPlace(Vec<u8>),
    Realigned(Vec<T>),
}

impl<T: Element> Elements<T> {
    pub(crate) fn new(bytes: Vec<u8>) -> Self {
        Self(match bytemuck::try_cast_slice::<u8, T>(&bytes) {
            Ok(_) => Storage::InPlace(bytes),
            Err(_) => Storage::Realigned(bytemuck::pod_collect_to_vec(&bytes)),
        })
    }
}

impl<T: Element> Deref for Elements<T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        match &self.0 {
            Storage::InPlace(bytes) => bytemuck::cast_slice(bytes),
            Storage::Realigned(elements) => elements,
        }
    }
}

impl<T: Element> std::ops::DerefMut for Elements<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.0 {
            Storage::InPlace(bytes) => bytemuck::cast_slice_mut(bytes),
            Storage::Realigned(elements) => elements,
        }
    }
}
