//! Reads modules, graphs, nodes and attributes.

use bytes::Bytes;
use foldhash::HashMap;

use super::ATTRIBUTE_KINDS;
use super::scanner::{Result, Scanner};
use crate::{
    Attribute, AttributeValue, Attributes, Function, GraphId, Header, Module, Name, NodeSpec, Op, Opsets, Tensor, Type,
    ValueId, Weight,
};

/// The version of ONNX's operators in a text that names none. Other domains get version 1.
pub const DEFAULT_OPSET: i64 = 21;

/// Reads and verifies a module. Its types are not yet inferred.
pub fn parse(text: &str) -> Result<Module> {
    let mut parser = Parser { text: Scanner::new(text), module: Module::new(Header::default()), scopes: Vec::new() };
    parser.module()?;
    parser.module.verify().map_err(|error| parser.text.error_at(0, error))?;
    Ok(parser.module)
}

/// Reads an operator with its attributes, such as `Softmax<axis=0>`. They cannot be graphs.
pub fn parse_operator(text: &str) -> Result<(Op, Attributes)> {
    let mut parser = Parser { text: Scanner::new(text), module: Module::new(Header::default()), scopes: Vec::new() };
    let op = parser.text.op()?;
    let attributes = parser.attributes(None)?;
    if attributes.graphs().next().is_some() {
        return Err(parser.text.error_at(0, "an attribute cannot be a graph here"));
    }
    if parser.text.rest().is_empty() { Ok((op, attributes)) } else { Err(parser.text.expected("the end")) }
}

/// Reads one tensor, such as `f32[2]{1, 2}`.
pub fn parse_tensor(text: &str) -> Result<Tensor> {
    parse_complete(text, Scanner::tensor)
}

/// Reads one type, such as `ragged(f32[N,?,8])`.
pub fn parse_type(text: &str) -> Result<Type> {
    parse_complete(text, Scanner::ty)
}

fn parse_complete<'a, T>(text: &'a str, read: fn(&mut Scanner<'a>) -> Result<T>) -> Result<T> {
    let mut text = Scanner::new(text);
    let item = read(&mut text)?;
    if text.rest().is_empty() { Ok(item) } else { Err(text.expected("the end")) }
}

struct Parser<'a> {
    text: Scanner<'a>,
    module: Module,
    /// The names of each open graph, outermost first.
    scopes: Vec<HashMap<Name, ValueId>>,
}

/// A name with its position in the text and its optional type annotation.
struct TypedName {
    at: usize,
    name: Name,
    ty: Option<Type>,
}

impl Scanner<'_> {
    fn typed_name(&mut self) -> Result<TypedName> {
        Ok(TypedName { at: self.position(), name: self.name()?, ty: self.eat(":").then(|| self.ty()).transpose()? })
    }

    fn op(&mut self) -> Result<Op> {
        if self.next_is("\"") {
            return Ok(Op::new(&self.name()?, &self.name()?));
        }
        if self.next_is_name() {
            Ok(self.name()?.as_str().into())
        } else {
            Err(self.expected("an operator or a tensor"))
        }
    }

    fn opsets(&mut self) -> Result<Opsets> {
        let mut opsets = Opsets::default();
        while if opsets.0.is_empty() { self.eat_word("opset") } else { self.eat(",") } {
            let domain = if self.next_is_name() { self.name()? } else { Name::default() };
            opsets.0.push((domain, self.integer()?));
        }
        Ok(opsets)
    }
}

impl Parser<'_> {
    fn module(&mut self) -> Result<()> {
        let mut opsets = self.text.opsets()?;
        while self.text.eat_word("metadata") {
            let key = self.text.name()?;
            self.text.expect("=")?;
            self.module.header.metadata.push((key, self.text.name()?));
        }
        self.graph(Module::MAIN)?;
        while self.text.eat_word("function") {
            self.function()?;
        }
        if !self.text.rest().is_empty() {
            return Err(self.text.expected("`function` or the end"));
        }

        if opsets.0.is_empty() {
            opsets.0.push((Name::default(), DEFAULT_OPSET));
        }
        let module = &self.module;
        for node in module.graphs_within(Module::MAIN).into_iter().flat_map(|graph| module.nodes(graph)) {
            let domain = &module[node].op.domain;
            if opsets.version(domain).is_none() {
                opsets.0.push((domain.clone(), if domain.is_empty() { DEFAULT_OPSET } else { 1 }));
            }
        }
        for function in self.module.header.functions.iter_mut().filter(|function| function.opsets.0.is_empty()) {
            function.opsets = opsets.clone();
        }
        self.module.header.opsets = opsets;
        Ok(())
    }

    fn function(&mut self) -> Result<()> {
        let op = self.text.op()?;
        let mut parameters = Vec::new();
        let defaults = self.attributes(Some(&mut parameters))?;
        let opsets = self.text.opsets()?;
        let body = self.module.push_graph();
        self.graph(body)?;
        self.module.header.functions.push(Function { op, body, parameters, defaults, opsets, extra: Bytes::new() });
        Ok(())
    }

    fn graph(&mut self, graph: GraphId) -> Result<()> {
        self.text.enter_nested()?;
        self.text.word("`graph`", |word| (word == "graph").then_some(()))?;
        if self.text.next_is_name() {
            self.module.label_graph(graph, self.text.name()?, Bytes::new());
        }
        self.scopes.push(HashMap::default());
        self.text.expect("(")?;
        while self.text.has_next_item(")", self.module[graph].inputs.is_empty())? {
            let typed_name = self.text.typed_name()?;
            let input = self.module.push_input(graph, typed_name.name.clone(), None);
            self.define(typed_name, input)?;
            if self.text.eat("=") {
                self.module.push_default(input, self.text.weight()?);
            }
        }
        self.text.expect("->")?;
        self.text.expect("(")?;
        let outputs = self.text.list(")", Scanner::typed_name)?;
        self.text.expect("{")?;
        while !self.text.eat("}") {
            self.statement(graph)?;
            self.text.eat(";");
        }
        for TypedName { at, name, ty } in outputs {
            let output = self.look_up(at, &name)?;
            self.module.push_output(graph, output);
            if ty.is_some() {
                self.module.declare(output, ty);
            }
        }
        self.scopes.pop();
        self.text.leave_nested();
        Ok(())
    }

    fn statement(&mut self, graph: GraphId) -> Result<()> {
        let start = self.text.position();
        let mut results = self.text.list("=", |text| (!text.eat_word("_")).then(|| text.typed_name()).transpose())?;
        if self.text.next_is_weight() {
            let Some(Some(typed_name)) = results.pop().filter(|_| results.is_empty()) else {
                return Err(self.text.error_at(start, "a constant takes exactly one name"));
            };
            let constant = self.module.push_constant(graph, typed_name.name.clone(), self.text.weight()?);
            return self.define(typed_name, constant);
        }
        let mut spec = NodeSpec::new(self.text.op()?, None::<ValueId>);
        spec.attributes = self.attributes(None)?;
        self.text.expect("(")?;
        while self.text.has_next_item(")", spec.inputs.is_empty())? {
            let at = self.text.position();
            let name = (!self.text.eat_word("_")).then(|| self.text.name()).transpose()?;
            spec.inputs.push(name.map(|name| self.look_up(at, &name)).transpose()?);
        }
        if self.text.eat("@") {
            spec.name = self.text.name()?;
        }
        spec.outputs = results.iter().map(|result| Some(result.as_ref()?.name.clone())).collect();
        let node = self.module.push_node(graph, spec);
        let outputs = self.module[node].outputs.clone().into_iter().flatten();
        for (typed_name, output) in results.into_iter().flatten().zip(outputs) {
            self.define(typed_name, output)?;
        }
        Ok(())
    }

    fn define(&mut self, TypedName { at, name, ty }: TypedName, value: ValueId) -> Result<()> {
        self.module.declare(value, ty);
        match self.scopes.last_mut().and_then(|scope| scope.insert(name.clone(), value)) {
            Some(_) => Err(self.text.error_at(at, format!("{name:?} is defined twice"))),
            None => Ok(()),
        }
    }

    fn look_up(&self, at: usize, name: &str) -> Result<ValueId> {
        let found = self.scopes.iter().rev().find_map(|scope| scope.get(name)).copied();
        found.ok_or_else(|| self.text.error_at(at, format!("{name:?} is not defined before its use")))
    }

    /// A function's attributes may lack a value; their names go to `parameters`.
    fn attributes(&mut self, mut parameters: Option<&mut Vec<Name>>) -> Result<Attributes> {
        let mut attributes = Attributes::default();
        let mut first = true;
        if !self.text.eat("<") {
            return Ok(attributes);
        }
        while self.text.has_next_item(">", std::mem::take(&mut first))? {
            let name = self.text.name()?;
            match parameters.as_mut().filter(|_| !self.text.next_is("=")) {
                Some(parameters) => parameters.push(name),
                None => {
                    self.text.expect("=")?;
                    attributes.0.push(Attribute { name, value: self.attribute()?, extra: Bytes::new() });
                }
            }
        }
        Ok(attributes)
    }

    fn attribute(&mut self) -> Result<AttributeValue> {
        use AttributeValue::*;
        if self.text.eat("$") {
            let name = self.text.name()?;
            self.text.expect(":")?;
            let number = |word| ATTRIBUTE_KINDS.iter().position(|kind| *kind == word);
            return Ok(Ref(name, self.text.word("a kind of attribute, such as float or ints", number)? as i32));
        }
        let mut list = match self.text.peek_word() {
            "" if self.text.next_is("[") => None,
            "ints" => Some(Ints(vec![])),
            "floats" => Some(Floats(vec![])),
            "strings" => Some(Strings(vec![])),
            "tensors" => Some(Tensors(vec![])),
            "sparses" => Some(Sparses(vec![])),
            "graphs" => Some(Graphs(vec![])),
            "types" => Some(Types(vec![])),
            _ => return self.item(),
        };
        self.text.expect(self.text.peek_word())?;
        self.text.expect("[")?;
        let mut first = true;
        while self.text.has_next_item("]", std::mem::take(&mut first))? {
            let at = self.text.position();
            let longer = append(list, self.item()?);
            list = Some(longer.ok_or_else(|| self.text.error_at(at, "the items of a list must be of one kind"))?);
        }
        Ok(list.unwrap_or(Ints(vec![])))
    }

    fn item(&mut self) -> Result<AttributeValue> {
        use AttributeValue::*;
        Ok(match self.text.peek_word() {
            "" if self.text.next_is("\"") => String(self.text.string()?.into()),
            "type" => Type(self.text.expect("type").and_then(|()| self.text.ty())?.into()),
            "graph" => {
                let graph = self.module.push_graph();
                self.graph(graph)?;
                Graph(graph)
            }
            _ if self.text.next_is_weight() => match self.text.weight()? {
                Weight::Dense(tensor) => Tensor(tensor),
                Weight::Sparse(sparse) => Sparse(sparse),
            },
            word if word.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') && !word.is_empty() => {
                Int(self.text.integer()?)
            }
            _ => Float(self.text.word("an attribute's value", |word| word.parse().ok())?),
        })
    }
}

/// The first item decides the kind of a list, except that one float among integers makes them all floats.
fn append(list: Option<AttributeValue>, item: AttributeValue) -> Option<AttributeValue> {
    use AttributeValue::*;
    fn with<T>(mut items: Vec<T>, item: T) -> Vec<T> {
        items.push(item);
        items
    }
    macro_rules! kinds {
        ($($one:ident $many:ident),*) => {
            match (list, item) {
                $((None, $one(item)) => $many(vec![item]), (Some($many(items)), $one(item)) => $many(with(items, item)),)*
                (Some(Floats(items)), Int(item)) => Floats(with(items, item as f32)),
                (Some(Ints(items)), Float(item)) => Floats(items.iter().map(|&int| int as f32).chain([item]).collect()),
                _ => return None,
            }
        };
    }
    Some(kinds!(Int Ints, Float Floats, String Strings, Tensor Tensors, Sparse Sparses, Graph Graphs, Type Types))
}
