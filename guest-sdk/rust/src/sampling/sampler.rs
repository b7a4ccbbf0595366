//! Declaring a sampler.

use super::{Hops, Rng};
use crate::host::Declaration;
use crate::json::{array, quote};
use crate::{OptionValue, Result};

type Run = Box<dyn Fn(&mut Rng) -> Result>;

/// A function that samples one batch, with a name and what the host needs to know about it.
pub struct Sampler {
    pub(crate) name: &'static str,
    description: &'static str,
    kind: &'static str,
    options: Vec<Declaration>,
    weighted: bool,
    frontier: &'static str,
    induced: bool,
    whole_graph: bool,
    disjoint: bool,
    exclude_links: bool,
    takes_fanout: bool,
    any_seed_type: bool,
    pub(crate) run: Run,
}

impl Sampler {
    /// A sampler that picks edges, hop by hop.
    pub fn neighbors(name: &'static str, run: impl Fn(&mut Hops, &mut Rng) -> Result + 'static) -> Self {
        let run = move |rng: &mut Rng| {
            let mut hops = Hops::new();
            run(&mut hops, rng).map(|()| hops.finish())
        };
        Self::new(name, "neighbors", Box::new(run))
    }

    /// A sampler that fills a [`Table`](super::Table) with a row of nodes for each seed.
    pub fn table(name: &'static str, run: impl Fn(&mut Rng) -> Result + 'static) -> Self {
        Self::new(name, "table", Box::new(run))
    }

    /// A sampler that calls [`add_nodes`](super::add_nodes). The host finds the edges among them.
    pub fn subgraph(name: &'static str, run: impl Fn(&mut Rng) -> Result + 'static) -> Self {
        Self::new(name, "subgraph", Box::new(run))
    }

    fn new(name: &'static str, kind: &'static str, run: Run) -> Self {
        Self {
            name,
            description: "",
            kind,
            options: Vec::new(),
            weighted: false,
            frontier: "new",
            induced: false,
            whole_graph: false,
            disjoint: false,
            exclude_links: false,
            takes_fanout: false,
            any_seed_type: false,
            run,
        }
    }

    /// Describes it in one line.
    pub fn about(self, description: &'static str) -> Self {
        Self { description, ..self }
    }

    /// Declares an option of the default's type. Read it with [`option`](crate::option).
    pub fn option<T: OptionValue>(mut self, name: &str, default: T, help: &str) -> Self {
        self.options.push(Declaration::new(name, Some(default), help));
        self
    }

    /// Declares an option that the user must give.
    pub fn required_option<T: OptionValue>(mut self, name: &str, help: &str) -> Self {
        self.options.push(Declaration::new(name, None::<T>, help));
        self
    }

    /// Lets the caller give it a weight column.
    pub fn weighted(self) -> Self {
        Self { weighted: true, ..self }
    }

    /// Makes each hop expand all nodes so far, and not only the new ones, unless the caller says otherwise.
    pub fn expands_all(self) -> Self {
        Self { frontier: "all", ..self }
    }

    /// Gives the batch every edge among its nodes, unless the caller says otherwise.
    pub fn induced(self) -> Self {
        Self { induced: true, ..self }
    }

    /// Declares that it must see every edge. The host then refuses excluded edges and times.
    pub fn whole_graph(self) -> Self {
        Self { whole_graph: true, ..self }
    }

    /// Gives each seed a subgraph of its own, so that every entry belongs to one.
    pub fn disjoint(self) -> Self {
        Self { disjoint: true, ..self }
    }

    /// Hides from each group of seeds the edges between them, unless the caller says otherwise.
    pub fn exclude_links(self) -> Self {
        Self { exclude_links: true, ..self }
    }

    /// Makes a table or a subgraph sampler need a fanout, which it reads with [`fanouts`](super::EdgeType::fanouts).
    pub fn takes_fanout(self) -> Self {
        Self { takes_fanout: true, ..self }
    }

    /// Lets the seeds of a table or a subgraph be at either end of any edge type.
    pub fn any_seed_type(self) -> Self {
        Self { any_seed_type: true, ..self }
    }

    pub(crate) fn json(&self) -> String {
        let Self { kind, weighted, frontier, induced, whole_graph, disjoint, exclude_links, .. } = self;
        let name = quote(self.name);
        let description = quote(self.description);
        let options = array(self.options.iter().map(Declaration::json));
        format!(r#"{{"name":{name},"description":{description},"kind":"{kind}","options":{options},"#)
            + &format!(r#""weighted":{weighted},"frontier":"{frontier}","#)
            + &format!(r#""induced":{induced},"whole-graph":{whole_graph},"#)
            + &format!(r#""disjoint":{disjoint},"exclude-links":{exclude_links},"#)
            + &format!(r#""takes-fanout":{},"any-seed-type":{}}}"#, self.takes_fanout, self.any_seed_type)
    }
}
