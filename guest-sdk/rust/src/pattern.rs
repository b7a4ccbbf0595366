//! Patterns, which the host matches.

use std::ops::Index;
use std::rc::Rc;

use crate::{Graph, Node, Value, wit};

/// A compiled pattern. [`Graph::matches`] is the short way to use one.
#[derive(Clone, Debug)]
pub struct Pattern {
    id: u32,
    names: Rc<[String]>,
}

/// One place where a pattern matches. Index it with a name from the pattern: `found["x"]`.
#[derive(Clone, Debug)]
pub struct Match {
    root: Node,
    names: Rc<[String]>,
    values: Vec<Option<Value>>,
}

impl Pattern {
    /// Compiles a pattern such as `Relu(Conv(x, w:const, b?))`.
    pub fn new(text: &str) -> Self {
        let id = wit::graph::compile_pattern(text);
        Self { id, names: wit::graph::pattern_names(id).into() }
    }

    /// Tries the pattern with this node as its root.
    pub fn match_at(&self, root: Node) -> Option<Match> {
        wit::graph::match_at(self.id, root.0).map(|found| self.wrap(found))
    }

    pub(crate) fn search(self, graph: Graph) -> impl Iterator<Item = Match> {
        let search = wit::graph::search(graph.0, self.id);
        std::iter::from_fn(move || wit::graph::next_match(search).map(|found| self.wrap(found)))
    }

    fn wrap(&self, found: wit::graph::Found) -> Match {
        let values = found.values.into_iter().map(|id| id.map(Value)).collect();
        Match { root: Node(found.root), names: self.names.clone(), values }
    }
}

impl Match {
    /// The node that the outermost operator matched.
    pub fn root(&self) -> Node {
        self.root
    }

    /// The value of a name, unless it is an omitted operand or in an alternative not taken.
    #[track_caller]
    pub fn get(&self, name: &str) -> Option<Value> {
        *self.slot(name)
    }

    /// The node that `name = Op(...)` matched.
    #[track_caller]
    pub fn node(&self, name: &str) -> Node {
        let Some(node) = self[name].producer() else { panic!("`{name}` is not the result of a node") };
        node
    }

    /// Replaces the root's result, and removes the matched nodes that are then unused.
    pub fn replace_with(&self, new: Value) {
        self.root.output().replace_with(new);
    }

    #[track_caller]
    fn slot(&self, name: &str) -> &Option<Value> {
        let Some(index) = self.names.iter().position(|own| own == name) else { panic!("the pattern has no `{name}`") };
        &self.values[index]
    }
}

impl Index<&str> for Match {
    type Output = Value;

    #[track_caller]
    fn index(&self, name: &str) -> &Value {
        let Some(value) = self.slot(name) else { panic!("`{name}` is absent from this match; use `get`") };
        value
    }
}
