//! One of MXNet's nodes, with its options read from their text.

use std::cell::RefCell;
use std::error::Error;
use std::str::FromStr;

use tensorcell_sdk::{ElementType, Node, Result, Value};

use crate::build::rank;

pub struct Call {
    node: Node,
    /// The operator, without its domain.
    pub name: String,
    pub inputs: Vec<Value>,
    pub outputs: Vec<Option<Value>>,
    /// The lowering's results after the first.
    pub more: RefCell<Vec<Value>>,
}

impl Call {
    pub fn of(node: Node) -> Self {
        let wiring = node.wiring();
        let name = wiring.operator.trim_start_matches("mxnet.").to_owned();
        let inputs = wiring.inputs.into_iter().map_while(|input| input).collect();
        Self { node, name, inputs, outputs: wiring.outputs, more: RefCell::default() }
    }

    pub fn blame(&self, error: &dyn Error) -> String {
        format!("{} node \"{}\": {error}", self.name, self.node.name())
    }

    pub fn input(&self, index: usize) -> Result<Value> {
        Ok(*self.inputs.get(index).ok_or_else(|| format!("its input {index} is missing"))?)
    }

    /// The first input.
    pub fn x(&self) -> Result<Value> {
        self.input(0)
    }

    /// Stores the results after the first, and returns the first.
    pub fn give(&self, mut results: Vec<Value>) -> Result<Value> {
        let first = *results.first().ok_or("it has no outputs")?;
        self.more.replace(results.split_off(1));
        Ok(first)
    }

    /// An option, unless it is absent or `None`. A pass may have set it as a number or a list.
    pub fn text(&self, key: &str) -> Option<String> {
        let node = self.node;
        let text = (node.attribute::<String>(key).or_else(|| Some(node.attribute::<i64>(key)?.to_string())))
            .or_else(|| Some(node.attribute::<f32>(key)?.to_string()))
            .or_else(|| Some(format!("{:?}", node.attribute::<Vec<i64>>(key)?)))
            .or_else(|| Some(format!("{:?}", node.attribute::<Vec<f32>>(key)?)))?;
        Some(text.trim().to_owned()).filter(|text| text != "None")
    }

    /// Whether an option is given as `None`, where its default is something else.
    pub fn is_none(&self, key: &str) -> bool {
        self.node.attribute::<String>(key).is_some_and(|text| text == "None")
    }

    pub fn is(&self, key: &str, value: &str) -> bool {
        self.text(key).is_some_and(|text| text == value)
    }

    pub fn word(&self, key: &str, default: &str) -> String {
        self.text(key).unwrap_or_else(|| default.to_owned())
    }

    pub fn flag(&self, key: &str, default: bool) -> Result<bool> {
        match self.text(key).map(|text| text.to_ascii_lowercase()).as_deref() {
            None => Ok(default),
            Some("true" | "1") => Ok(true),
            Some("false" | "0") => Ok(false),
            Some(_) => Err(self.bad(key)),
        }
    }

    /// Python 2 wrote an `L` after integers.
    fn parse<T: FromStr>(&self, key: &str, text: &str) -> Result<T> {
        text.trim_end_matches('L').parse().map_err(|_| self.bad(key))
    }

    pub fn maybe<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        self.text(key).map(|text| self.parse(key, &text)).transpose()
    }

    pub fn int(&self, key: &str, default: i64) -> Result<i64> {
        Ok(self.maybe(key)?.unwrap_or(default))
    }

    pub fn real(&self, key: &str, default: f64) -> Result<f64> {
        Ok(self.maybe(key)?.unwrap_or(default))
    }

    /// A required option that holds a count.
    pub fn count(&self, key: &str) -> Result<i64> {
        self.maybe(key)?.filter(|count| (1..1 << 31).contains(count)).ok_or_else(|| self.bad(key))
    }

    /// A count, if the option is given.
    pub fn maybe_count(&self, key: &str) -> Result<Option<i64>> {
        self.text(key).map(|_| self.count(key)).transpose()
    }

    /// A tuple that may hold `None`.
    pub fn slots(&self, key: &str) -> Result<Vec<Option<i64>>> {
        self.tuple(key)
    }

    /// A tuple of floats, which is not empty.
    pub fn reals(&self, key: &str, default: &[f32]) -> Result<Vec<f32>> {
        if self.text(key).is_none() {
            return Ok(default.to_vec());
        }
        let given: Option<Vec<_>> = self.tuple(key)?.into_iter().collect();
        given.filter(|given| !given.is_empty()).ok_or_else(|| self.bad(key))
    }

    fn tuple<T: FromStr>(&self, key: &str) -> Result<Vec<Option<T>>> {
        let text = self.word(key, "");
        let items = text.split(['(', ')', '[', ']', ',']).map(str::trim).filter(|item| !item.is_empty());
        items.map(|item| (item != "None").then(|| self.parse(key, item)).transpose()).collect()
    }

    /// A tuple, which is empty if the option is absent.
    pub fn ints(&self, key: &str) -> Result<Vec<i64>> {
        self.slots(key)?.into_iter().collect::<Option<_>>().ok_or_else(|| self.bad(key))
    }

    /// A tuple of this length.
    pub fn each(&self, key: &str, count: usize, default: i64) -> Result<Vec<i64>> {
        match self.ints(key)? {
            given if given.is_empty() => Ok(vec![default; count]),
            given if given.len() == count => Ok(given),
            _ => Err(self.bad(key)),
        }
    }

    /// The option `axis` as an index into the shape of the first input.
    pub fn axis(&self, default: i64) -> Result<usize> {
        crate::build::axis(self.int("axis", default)?, rank(self.x()?)?)
    }

    pub fn dtype(&self, key: &str) -> Result<Option<ElementType>> {
        let named = |name: String| match name.as_str() {
            "float32" => Ok(ElementType::F32),
            "float64" => Ok(ElementType::F64),
            "float16" => Ok(ElementType::F16),
            "bfloat16" => Ok(ElementType::BF16),
            "uint8" => Ok(ElementType::U8),
            "int8" => Ok(ElementType::I8),
            "int32" => Ok(ElementType::I32),
            "int64" => Ok(ElementType::I64),
            "bool" => Ok(ElementType::BOOL),
            _ => Err(self.bad(key)),
        };
        self.text(key).map(named).transpose()
    }

    pub fn bad(&self, key: &str) -> Box<dyn Error> {
        match self.text(key) {
            Some(text) => format!("option {key} cannot be {text}").into(),
            None => format!("option {key} is missing").into(),
        }
    }
}
