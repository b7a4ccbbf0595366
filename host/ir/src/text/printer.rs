//! Writes a module as text.

use std::fmt::{self, Write};

use super::scanner::is_bare;
use super::{ATTRIBUTE_KINDS, elements};
use crate::{
    AttributeValue, Attributes, Def, Dim, GraphId, Module, Name, Names, NodeId, Op, Opsets, SparseTensor, Tensor,
    TensorType, Type, Use, ValueId, Weight, packing,
};

/// Options that make a printed module easier to read. The default is lossless.
#[derive(Debug, Clone, Copy, Default)]
pub struct Style {
    /// Tensors with more elements are printed as `{...}`, which does not parse.
    pub max_elements: Option<usize>,
    /// Show the inferred type of each node's results in place of the declared one.
    pub inferred_types: bool,
}

/// The text that [`parse`](super::parse) reads back as the same module.
pub fn print(module: &Module) -> String {
    print_with(module, Style::default())
}

/// The text of a module in some style.
pub fn print_with(module: &Module, style: Style) -> String {
    let mut printer = Printer { module, names: Names::of(module), style, out: String::new(), depth: 0 };
    printer.module().expect("writing to a String cannot fail");
    printer.out
}

/// The text that [`parse_type`](super::parse_type) reads back as the same type, if a file can declare it.
pub fn print_type(ty: &Type) -> String {
    let module = &Module::new(Default::default());
    let mut printer =
        Printer { module, names: Names::of(module), style: Style::default(), out: String::new(), depth: 0 };
    printer.ty(ty).expect("writing to a String cannot fail");
    printer.out
}

/// The text of each element of a tensor, in row-major order.
pub fn print_elements(tensor: &Tensor) -> impl Iterator<Item = String> {
    let (part, parts) = elements::parts(tensor.dtype());
    let number = move |index| elements::print(part, packing::unpack(part.bits(), tensor.bytes(), index));
    (0..tensor.len()).map(move |index| match tensor.strings() {
        Some(strings) => Quoted(&strings[index]).to_string(),
        None if parts == 2 => format!("{}, {}", number(2 * index), number(2 * index + 1)),
        None => number(index),
    })
}

/// A string in quotes. Whatever a terminal might not show as text is escaped.
struct Quoted<'a>(&'a [u8]);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hex =
            |f: &mut fmt::Formatter<'_>, bytes: &[u8]| bytes.iter().try_for_each(|byte| write!(f, "\\x{byte:02x}"));
        f.write_char('"')?;
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                match character {
                    '"' | '\\' | '\n' | '\t' => write!(f, "{}", character.escape_default())?,
                    _ if character == '\'' || character.escape_debug().len() == 1 => f.write_char(character)?,
                    _ => hex(f, character.encode_utf8(&mut [0; 4]).as_bytes())?,
                }
            }
            hex(f, chunk.invalid())?;
        }
        f.write_char('"')
    }
}

/// A name, quoted if it must be.
struct Named<'a>(&'a str);

impl fmt::Display for Named<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if is_bare(self.0) { f.write_str(self.0) } else { Quoted(self.0.as_bytes()).fmt(f) }
    }
}

struct Printer<'a> {
    module: &'a Module,
    names: Names<'a>,
    style: Style,
    out: String,
    depth: usize,
}

impl Printer<'_> {
    fn put(&mut self, text: impl fmt::Display) -> fmt::Result {
        write!(self.out, "{text}")
    }

    fn new_line(&mut self) -> fmt::Result {
        write!(self.out, "\n{:1$}", "", 2 * self.depth)
    }

    fn list<T>(
        &mut self,
        [open, separator, close]: [&str; 3],
        items: impl IntoIterator<Item = T>,
        mut each: impl FnMut(&mut Self, T) -> fmt::Result,
    ) -> fmt::Result {
        self.put(open)?;
        for (index, item) in items.into_iter().enumerate() {
            self.put(if index > 0 { separator } else { "" })?;
            each(self, item)?;
        }
        self.put(close)
    }

    fn module(&mut self) -> fmt::Result {
        let header = &self.module.header;
        self.opsets(&header.opsets, "\n")?;
        for (key, value) in &header.metadata {
            writeln!(self.out, "metadata {} = {}", Named(key), Quoted(value.as_bytes()))?;
        }
        self.graph(Module::MAIN)?;
        for function in &header.functions {
            self.put("\nfunction ")?;
            self.op(&function.op)?;
            self.attributes(&function.parameters, &function.defaults)?;
            self.put(" ")?;
            self.opsets(&function.opsets, " ")?;
            self.graph(function.body)?;
        }
        self.put("\n")
    }

    fn opsets(&mut self, opsets: &Opsets, end: &str) -> fmt::Result {
        if opsets.0.is_empty() {
            return Ok(());
        }
        self.list(["opset ", ", ", end], &opsets.0, |this, (domain, version)| match domain.as_str() {
            "" => this.put(version),
            _ => write!(this.out, "{} {version}", Named(domain)),
        })
    }

    fn op(&mut self, op: &Op) -> fmt::Result {
        let qualified = op.to_string();
        if is_bare(&qualified) && Op::from(qualified.as_str()) == *op {
            return self.put(qualified);
        }
        write!(self.out, "{} {}", Quoted(op.domain.as_bytes()), Quoted(op.name.as_bytes()))
    }

    fn graph(&mut self, id: GraphId) -> fmt::Result {
        let module = self.module;
        let graph = &self.module[id];
        self.put("graph ")?;
        if !graph.name.is_empty() {
            write!(self.out, "{} ", Named(&graph.name))?;
        }
        self.list(["(", ", ", ")"], &graph.inputs, |this, &input| this.typed_name(input, true).and(this.data(input)))?;
        self.list([" -> (", ", ", ") {"], &graph.outputs, |this, &output| {
            this.typed_name(output, module[output].graph == id && module[output].def != Def::Input)
        })?;
        self.depth += 1;
        for constant in module.weights(id).filter(|&value| module[value].def == Def::Constant) {
            self.new_line()?;
            self.definition(constant)?;
            self.data(constant)?;
        }
        module.nodes(id).try_for_each(|node| self.node(node))?;
        self.depth -= 1;
        self.new_line()?;
        self.put("}")
    }

    /// Prints a value where it is defined. A graph output's type is printed in the graph's signature instead.
    fn definition(&mut self, id: ValueId) -> fmt::Result {
        let value = &self.module[id];
        let is_own_output =
            value.uses.iter().any(|usage| matches!(*usage, Use::Output(graph, _) if graph == value.graph));
        self.typed_name(id, !is_own_output)
    }

    fn typed_name(&mut self, id: ValueId, typed: bool) -> fmt::Result {
        let value = &self.module[id];
        write!(self.out, "{}", Named(&self.names[id]))?;
        let inferred = self.style.inferred_types && value.producer().is_some() && value.fact.ty != Type::Unknown;
        match if inferred { Some(&value.fact.ty) } else { value.declared.as_deref() } {
            Some(ty) if typed => self.put(": ").and(self.ty(ty)),
            _ => Ok(()),
        }
    }

    fn data(&mut self, value: ValueId) -> fmt::Result {
        match &self.module[value].weight {
            Some(Weight::Dense(tensor)) => self.put(" = ").and(self.tensor(tensor)),
            Some(Weight::Sparse(sparse)) => self.put(" = ").and(self.sparse(sparse)),
            None => Ok(()),
        }
    }

    fn node(&mut self, id: NodeId) -> fmt::Result {
        let node = &self.module[id];
        self.new_line()?;
        self.list(["", ", ", " = "], &node.outputs, |this, output| match output {
            Some(output) => this.definition(*output),
            None => this.put("_"),
        })?;
        self.op(&node.op)?;
        self.attributes(&[], &node.attributes)?;
        self.list(["(", ", ", ")"], &node.inputs, |this, input| match input {
            Some(input) => this.typed_name(*input, false),
            None => this.put("_"),
        })?;
        if node.name.is_empty() { Ok(()) } else { write!(self.out, " @{}", Named(&node.name)) }
    }

    fn attributes(&mut self, parameters: &[Name], attributes: &Attributes) -> fmt::Result {
        if parameters.is_empty() && attributes.0.is_empty() {
            return Ok(());
        }
        let valued = attributes.0.iter().map(|attribute| (&attribute.name, Some(&attribute.value)));
        self.list(["<", ", ", ">"], parameters.iter().map(|name| (name, None)).chain(valued), |this, (name, value)| {
            this.put(Named(name))?;
            value.map_or(Ok(()), |value| this.put("=").and(this.attribute(value)))
        })
    }

    fn attribute(&mut self, value: &AttributeValue) -> fmt::Result {
        use AttributeValue::*;
        macro_rules! items {
            ($empty:literal, $one:ident, $items:expr) => {{
                let open = if $items.is_empty() { concat!($empty, "[") } else { "[" };
                self.list([open, ", ", "]"], $items.iter().cloned(), |this, item| this.attribute(&$one(item)))
            }};
        }
        match value {
            Int(int) => self.put(int),
            Float(float) => self.put(format!("{float:?}").to_ascii_lowercase()),
            String(bytes) => self.put(Quoted(bytes)),
            Tensor(tensor) => self.tensor(tensor),
            Sparse(sparse) => self.sparse(sparse),
            Graph(graph) => self.graph(*graph),
            Type(ty) => self.put("type ").and(self.ty(ty)),
            Ints(items) => items!("", Int, items),
            Floats(items) => items!("floats", Float, items),
            Strings(items) => items!("strings", String, items),
            Tensors(items) => items!("tensors", Tensor, items),
            Sparses(items) => items!("sparses", Sparse, items),
            Graphs(items) => items!("graphs", Graph, items),
            Types(items) => items!("types", Type, items),
            Ref(name, kind) => {
                let kind = ATTRIBUTE_KINDS.get(*kind as usize).unwrap_or(&ATTRIBUTE_KINDS[0]);
                write!(self.out, "${}: {kind}", Named(name))
            }
        }
    }

    fn ty(&mut self, ty: &Type) -> fmt::Result {
        match ty {
            Type::Unknown => return self.put("?"),
            Type::Tensor(tensor) => return self.tensor_type(tensor),
            Type::Sparse(tensor) => self.put("sparse(").and(self.tensor_type(tensor))?,
            Type::Sequence(inner) => self.put("sequence(").and(self.ty(inner))?,
            Type::Optional(inner) => self.put("optional(").and(self.ty(inner))?,
            Type::Map(key, inner) => write!(self.out, "map({key}, ").and(self.ty(inner))?,
            Type::Opaque(domain, name) => write!(self.out, "opaque({}, {}", Named(domain), Named(name))?,
            Type::Plain(dtype) => return self.put(dtype),
            Type::Ragged(tensor, 1) => self.put("ragged(").and(self.tensor_type(tensor))?,
            Type::Ragged(tensor, levels) => {
                self.put("ragged(").and(self.tensor_type(tensor)).and(write!(self.out, ", {levels}"))?
            }
            Type::SelectedRows(tensor) => self.put("selected_rows(").and(self.tensor_type(tensor))?,
            Type::Tuple(_) | Type::Reader(_) | Type::Channel(_) => {
                self.put(ty.kind()).and(self.list(["(", ", ", ""], ty.parts(), Self::ty))?
            }
        }
        self.put(")")
    }

    fn tensor_type(&mut self, ty: &TensorType) -> fmt::Result {
        self.put(ty.dtype)?;
        let Some(dims) = &ty.dims else { return self.put("[..]") };
        self.list(["[", ",", "]"], dims, |this, dim| match (dim, dim.name()) {
            (Dim::Known(size), _) => this.put(size),
            (_, Some(name)) => this.put(Named(name)),
            _ => this.put("?"),
        })
    }

    fn sparse(&mut self, sparse: &SparseTensor) -> fmt::Result {
        self.list(["sparse[", ",", "] "], &sparse.shape, Self::put)?;
        self.tensor(&sparse.values)?;
        self.put(" at ")?;
        self.tensor(&sparse.indices)
    }

    fn tensor(&mut self, tensor: &Tensor) -> fmt::Result {
        self.tensor_type(&tensor.ty())?;
        if self.style.max_elements.is_some_and(|limit| tensor.len() > limit) {
            return self.put("{...}");
        }
        self.list(["{", ", ", "}"], print_elements(tensor), Self::put)
    }
}
