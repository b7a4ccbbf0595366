//! Operators that are formulas over other operators, and have no kernel of their own.
//!
//! A formula is a small graph, written for one node. Inference on it is the operator's type rule, and the runtime
//! puts its steps in the node's place. Floats are computed in 32 bits or more, and narrowed at the end.

mod layers;
mod losses;
mod mixing;
mod shapes;
mod term;

use tensorcell_ir::{Dim, Fact, Facts, Module, ValueId};

use self::term::{Term, Writer};
use crate::framework::error::invalid;
use crate::{Body, Call, Operator, Registry, Result};

pub(crate) fn operators() -> Vec<Operator> {
    [layers::operators, losses::operators, mixing::operators, shapes::operators]
        .iter()
        .flat_map(|part| part())
        .collect()
}

/// The decomposition of one node.
pub struct Formula {
    /// A graph with inferred types, whose outputs are the node's.
    pub module: Module,
    /// For each input of the graph, the node's input that it is. Constant inputs are constants of the graph.
    pub inputs: Vec<(ValueId, usize)>,
    /// The node's symbolic sizes. The graph has symbols of its own, and names these by their positions.
    sizes: Vec<Dim>,
}

impl Formula {
    /// An `Identity` node with this attribute stands for a run of the subgraph that the operator's node holds under
    /// the name that the attribute gives. The underscores exempt it from the schema of `Identity`.
    pub const SUBGRAPH: &str = "__subgraph";

    fn size_name(position: usize) -> Dim {
        Dim::named(format!("size{position}"))
    }

    fn new(call: &Call<'_>, write: Write) -> Result<Self> {
        let writer = Writer::new(call);
        let outputs = Vec::from_iter(write(&writer)?.iter().take(call.outputs).map(|term| term.value));
        let mut formula = writer.finish();
        let module = &mut formula.module;
        outputs.into_iter().for_each(|output| module.push_output(Module::MAIN, output));
        module.infer(Registry::standard());
        let faulty = module.nodes(Module::MAIN).find_map(|id| Some((&module[id].op, module[id].type_error.as_ref()?)));
        match faulty {
            Some((op, fault)) => Err(invalid!("in the {op} of its formula, {fault}")),
            None => Ok(formula),
        }
    }

    fn facts(&self) -> Facts {
        let outside = |_, dim: &Dim| match (0..self.sizes.len()).find(|&position| Self::size_name(position) == *dim) {
            Some(position) => self.sizes[position].clone(),
            None => dim.known().map_or(Dim::Unknown, Dim::Known),
        };
        let outputs = self.module[Module::MAIN].outputs.iter();
        outputs.map(|&output| Fact::from(self.module[output].fact.ty.map_dims(&outside))).collect()
    }
}

/// Writes a formula, and returns its results. Those that the node leaves out are not computed.
type Write = for<'w> fn(&'w Writer<'_>) -> Result<Vec<Term<'w>>>;

fn formula(schema: &'static str, write: Write) -> Operator {
    let rule = move |call: &Call<'_>| Ok(Formula::new(call, write)?.facts());
    let kernel = move |call: &Call<'_>| Ok(Body::Formula(Box::new(Formula::new(call, write)?)).into());
    let mut operator = Operator::define(schema, rule, kernel);
    operator.is_formula = true;
    operator
}
