//! Checked edits of a model's inputs and outputs.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::infer::leaf_fact;
use crate::{Contents, DType, Def, Error, GraphId, Module, Tensor, TensorType, Type, ValueId};

impl Module {
    /// Appends an input to the main graph, or to a [detached](Self::new_graph) one.
    pub fn append_input(&mut self, graph: GraphId, name: &str, ty: Type) -> Result<ValueId, Error> {
        if graph == Self::MAIN {
            return self.add_input(name, Self::check_input_type(name, ty)?, None);
        }
        self.check_detached(graph)?;
        let is_untyped = ty.tensor().is_some_and(|tensor| tensor.dtype == DType::Undefined);
        // A named size would have to be the same throughout the model, and those of a loop's values change.
        let input = self.push_input(graph, name.into(), Some(ty.with_static_dims()).filter(|_| !is_untyped));
        // Its name may be that of an outer value.
        self.inlined.values.push(input);
        Ok(input)
    }

    fn check_input_type(name: &str, ty: Type) -> Result<Type, Error> {
        if !is_complete(&ty) {
            return Err(Error::Invalid(format!("input {name:?} needs an element type and a rank, and {ty} lacks one")));
        }
        Ok(ty)
    }

    fn check_detached(&self, graph: GraphId) -> Result<(), Error> {
        if self.graph(graph)?.detached.is_none() {
            let remedy = "copy it into a new graph, and give that to a new node";
            return Err(Error::Invalid(format!("the inputs and outputs of a subgraph are its node's; {remedy}")));
        }
        Ok(())
    }

    fn input_index(&self, input: ValueId) -> Result<usize, Error> {
        self.value(input)?;
        let index = self[Self::MAIN].inputs.iter().position(|&own| own == input);
        index.ok_or_else(|| Error::Invalid(format!("{} is no input of the model", self.describe_value(input))))
    }

    /// Gives the name and the place of an input of the main graph to a new one. Before the commit, the caller must
    /// [remove](Self::remove_input) the old one.
    pub fn replace_input(&mut self, old: ValueId, ty: Type) -> Result<ValueId, Error> {
        let index = self.input_index(old)?;
        if self[old].is_output() {
            return Err(Error::Invalid(format!("{} is an output too", self.describe_value(old))));
        }
        let name = self[old].name.clone();
        let ty = Self::check_input_type(&name, ty)?;
        self.graphs[Self::MAIN].inputs.remove(index);
        let new = self.push_input(Self::MAIN, name, Some(ty));
        self.graphs[Self::MAIN].inputs[index..].rotate_right(1);
        Ok(new)
    }

    /// Puts the inputs of the main graph in this order, and returns those that are left out. Before the commit, the
    /// caller must [remove](Self::remove_input) them.
    pub fn set_inputs(&mut self, inputs: Vec<ValueId>) -> Result<Vec<ValueId>, Error> {
        let listed = self.distinct(&inputs)?;
        if let Some(&stray) = inputs.iter().find(|&&it| self[it].def != Def::Input || self[it].graph != Self::MAIN) {
            return Err(Error::Invalid(format!("{} is no input of the model", self.describe_value(stray))));
        }
        let mut former = std::mem::replace(&mut self.graphs[Self::MAIN].inputs, inputs);
        former.retain(|input| !listed.contains(input));
        Ok(former)
    }

    /// Makes the main graph, or a [detached](Self::new_graph) one, return these values. Returns the former outputs.
    pub fn set_outputs(&mut self, graph: GraphId, outputs: &[ValueId]) -> Result<Vec<ValueId>, Error> {
        if graph == Self::MAIN {
            self.distinct(outputs)?;
        } else {
            self.check_detached(graph)?;
        }
        for &output in outputs {
            if !self.encloses(self.value(output)?.graph, graph) {
                return Err(Error::OutOfScope {
                    value: self.describe_value(output),
                    user: "the graph's outputs".into(),
                });
            }
        }
        let former = self.take_outputs(graph);
        for &output in outputs {
            // Runtimes want a node of its own behind each output of a subgraph or a function.
            let is_own = self[output].graph == graph && self[output].def != Def::Input && !self[output].is_output();
            let output = if is_own || graph == Self::MAIN { output } else { self.push_identity(graph, output) };
            self.push_output(graph, output);
        }
        Ok(former)
    }

    fn distinct(&self, values: &[ValueId]) -> Result<HashSet<ValueId>, Error> {
        let mut seen = HashSet::default();
        for &value in values {
            self.value(value)?;
            if !seen.insert(value) {
                return Err(Error::Invalid(format!("{} is listed twice", self.describe_value(value))));
            }
        }
        Ok(seen)
    }

    /// Turns inputs of the main graph into constants that hold their defaults.
    pub fn freeze_inputs(&mut self, inputs: &[ValueId]) -> Result<(), Error> {
        for &input in inputs {
            let value = self.value(input)?;
            if value.graph != Self::MAIN || value.def != Def::Input || value.weight.is_none() {
                return Err(Error::Invalid(format!("{} is no input with a default", self.describe_value(input))));
            }
        }
        for &input in inputs {
            let value = &mut self.values[input];
            value.def = Def::Constant;
            value.fact = leaf_fact(input, value).into();
            if !value.is_output() {
                value.declared = None;
            }
            self.mark_users(input);
        }
        self.graphs[Self::MAIN].inputs.retain(|&input| self.values[input].def == Def::Input);
        Ok(())
    }

    /// Moves the data of the main graph's dense constants of at least this many bytes out of the module. Afterwards,
    /// only the module's structure can be used.
    pub fn take_constants(&mut self, min_bytes: usize) -> Vec<(ValueId, Tensor)> {
        let mut taken = Vec::new();
        for id in self.graphs[Self::MAIN].weights.clone() {
            let value = &mut self.values[id];
            let Some(tensor) =
                value.fact.constant().filter(|tensor| tensor.strings().is_none() && tensor.byte_size() >= min_bytes)
            else {
                continue;
            };
            taken.push((id, tensor.detached()));
            value.weight = None;
            Arc::make_mut(&mut value.fact).contents = Contents::Unknown;
        }
        taken
    }

    /// Changes the element type that a value is declared with, if any: a node's result, or an input of the main
    /// graph that has no default.
    pub fn retype(&mut self, id: ValueId, dtype: DType) -> Result<(), Error> {
        let value = self.value(id)?;
        if value.weight.is_some() || (value.def == Def::Input && value.graph != Self::MAIN) {
            return Err(Error::Invalid(format!("the type of {} is not free to change", self.describe_value(id))));
        }
        if let Some(tensor) = value.declared.as_ref().and_then(|declared| declared.tensor()).cloned() {
            self.dirty.extend(self[id].producer());
            self.declare(id, Some(TensorType { dtype, ..tensor }.into()));
        }
        Ok(())
    }

    /// Declares the type of an input of the main graph that has no default, or of an output that can have it.
    pub fn declare_port(&mut self, id: ValueId, ty: Type) -> Result<(), Error> {
        let value = self.value(id)?;
        let fits = match value.def {
            Def::Input => value.weight.is_none(),
            _ => value.is_output() && ty.agrees(&value.fact.ty),
        };
        if value.graph != Self::MAIN || !fits {
            return Err(Error::Invalid(format!("{} is no input or output that can be {ty}", self.describe_value(id))));
        }
        self.declare(id, Some(ty));
        Ok(())
    }

    /// Removes an input of the main graph that nothing reads.
    pub fn remove_input(&mut self, id: ValueId) -> Result<(), Error> {
        if self.value(id)?.def != Def::Input || self[id].graph != Self::MAIN {
            return Err(Error::Invalid(format!("{} is no input of the model", self.describe_value(id))));
        }
        self.check_unused(id)?;
        self.graphs[Self::MAIN].inputs.retain(|&input| input != id);
        self.mark_value_removed(id);
        Ok(())
    }

    /// Reduces the main graph to what computes `outputs` from `inputs`, all under their own names. Former inputs that
    /// are still needed follow the new ones. Types should be up to date, since they become the declared ones. They
    /// must be known, unless `allows_untyped` is set.
    pub fn extract(&mut self, inputs: &[ValueId], outputs: &[ValueId], allows_untyped: bool) -> Result<(), Error> {
        let input_types = self.port_types(inputs, allows_untyped)?;
        let output_types = self.port_types(outputs, allows_untyped)?;
        if outputs.is_empty() {
            return Err(Error::Invalid("a model needs an output".into()));
        }
        let mut owners = HashMap::default();
        for &value in inputs.iter().chain(outputs).chain(&self[Self::MAIN].inputs) {
            if *owners.entry(&self[value].name).or_insert(value) != value {
                return Err(Error::NameTaken(self[value].name.to_string()));
            }
        }
        self.take_outputs(Self::MAIN);
        let former = std::mem::take(&mut self.graphs[Self::MAIN].inputs);
        let mut new_inputs = HashMap::default();
        for (&old, ty) in inputs.iter().zip(input_types) {
            if self[old].def == Def::Input {
                self.graphs[Self::MAIN].inputs.push(old);
                new_inputs.insert(old, old);
                continue;
            }
            let name = std::mem::take(&mut self.values[old].name);
            let input = self.push_input(Self::MAIN, name, Some(ty));
            self.replace_uses(old, input).expect("an input is available everywhere");
            new_inputs.insert(old, input);
        }
        for (output, ty) in outputs.iter().zip(output_types) {
            let output = *new_inputs.get(output).unwrap_or(output);
            self.push_output(Self::MAIN, output);
            if self[output].def != Def::Input && ty != Type::Unknown {
                self.declare(output, Some(ty));
            }
        }
        // Remove everything that is now unused. These calls fail, harmlessly, for whatever is still used.
        for node in Vec::from_iter(self.nodes(Self::MAIN)).into_iter().rev() {
            _ = self.remove_node(node);
        }
        for weight in Vec::from_iter(self.weights(Self::MAIN)) {
            _ = self.remove_constant(weight);
        }
        for input in former.into_iter().filter(|input| !new_inputs.contains_key(input)) {
            if self[input].uses.is_empty() {
                self.mark_value_removed(input)
            } else {
                self.graphs[Self::MAIN].inputs.push(input)
            }
        }
        Ok(())
    }

    /// The types under which these values can be inputs or outputs.
    fn port_types(&self, values: &[ValueId], allows_untyped: bool) -> Result<Vec<Type>, Error> {
        self.distinct(values)?;
        let port_type = |&id: &ValueId| {
            let value = self.value(id)?;
            let refuse = |why| Err(Error::Invalid(format!("{} {why}", self.describe_value(id))));
            if value.graph != Self::MAIN || value.name.is_empty() {
                return refuse("is no named value of the main graph");
            }
            let complete = |ty: &&Type| is_complete(ty);
            let declared = value.declared.as_deref();
            let inferred = Some(&value.fact.ty).filter(complete);
            let interface_type = declared.filter(|_| value.def == Def::Input || value.is_output());
            match interface_type.or(inferred).or(declared.filter(complete)) {
                Some(ty) => Ok(ty.declarable()),
                None if allows_untyped => Ok(declared.cloned().unwrap_or(Type::Unknown)),
                None => refuse("has no known element type and rank; declare them in the model, or choose another"),
            }
        };
        values.iter().map(port_type).collect()
    }
}

/// Whether an input or an output of a model can be declared so.
pub(crate) fn is_complete(ty: &Type) -> bool {
    let is_incomplete = |tensor: &TensorType| tensor.dtype == DType::Undefined || tensor.dims.is_none();
    *ty != Type::Unknown && !ty.tensor().is_some_and(is_incomplete)
}
