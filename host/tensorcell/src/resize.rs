//! Changing the fixed sizes of a model's inputs, or making them dynamic.
//!
//! A size that is to change is first made dynamic by a standard pass, so that the result can be checked at the old size
//! too. It is then fixed like any other.

use std::collections::HashMap;

use tensorcell_ir::{Dim, Module, Name, ValueId};
use tensorcell_passes::{MAKE_DYNAMIC, Operators, PassSpec, Report, Schedule};

use crate::input_shape::is_name;
use crate::shapes::{dims, rename_sizes, unknown_input};
use crate::{Error, InputShape, Model, PassError, Passes, Port, Result, standard_plugin};

/// A fixed size that is to become another one, or dynamic.
struct Change {
    /// The input's place among the model's.
    input: usize,
    axis: usize,
    old: i64,
    new: Dim,
}

impl Model {
    /// Gives inputs other shapes. Unlike [`with_shapes`](Self::with_shapes), it may also change a fixed size or make it
    /// dynamic, and the constants that were derived from the old size follow.
    ///
    /// Such a change is checked by running the model, and is in the report. It is refused with
    /// [`Error::ShapeChange`] if a size cannot be traced. Of `passes`, only the plugins' operators, the limits and the
    /// settings of the check are used.
    ///
    /// ```
    /// use tensorcell::{Model, Passes};
    ///
    /// let model = Model::from_text("graph (x: f32[1,2,3]) -> (y) { shape = i64[2]{1,6}  y = Reshape(x, shape) }")?;
    /// let (model, report) = model.change_shapes(&["x=Nx2x3".parse()?], &Passes::default())?;
    /// assert_eq!(model.outputs()[0].ty.to_string(), "f32[N,6]");
    /// assert_eq!(report.passes[0].check, tensorcell::Check::Passed);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn change_shapes(self, shapes: &[InputShape], passes: &Passes) -> Result<(Self, Report)> {
        if shapes.is_empty() {
            return Ok((self, Report::default()));
        }
        let operators = Operators::new(&passes.plugins)?;
        let fix = |model: Self, shapes: &[InputShape]| {
            passes.cancel.during(|| model.fix_shapes(shapes, |module| Ok(operators.infer(module)?)))
        };
        let mut changes = Vec::new();
        let mut requests = Vec::new();
        let mut with_old_sizes = shapes.to_vec();
        let inputs = self.module[Module::MAIN].inputs.iter().enumerate();
        let places: HashMap<_, _> = inputs.map(|(place, &input)| (self.module[input].name.as_str(), place)).collect();
        for shape in &mut with_old_sizes {
            let &place = places.get(shape.name.as_str()).ok_or_else(|| unknown_input(&self.module, &shape.name))?;
            let count = changes.len();
            let request = self.find_changes(place, shape, &mut changes)?;
            requests.extend((changes.len() > count).then_some(request));
        }
        if changes.is_empty() {
            return Ok((fix(self, shapes)?, Report::default()));
        }
        let refuse = |error: Error| {
            let reason = match error {
                Error::Pass(PassError::CannotResize(reason)) => reason,
                Error::Ir(error @ tensorcell_ir::Error::Type { .. }) => error.to_string(),
                other => return other,
            };
            Error::ShapeChange { request: requests.join(", and "), reason }
        };

        let mut model = fix(self, &with_old_sizes).map_err(refuse)?;
        // Lowering may drop inputs, which the pass counts.
        if model.is_mxnet() {
            return model.lowered()?.into_owned().change_shapes(shapes, passes);
        }
        let names = names(&model.module, &changes);
        let axes = changes.iter().zip(&names).map(|(it, name)| format!("{}:{}:{name}", it.input, it.axis));
        let pass = PassSpec::new(format!("{}/{MAKE_DYNAMIC}", standard_plugin()?.manifest().name));
        let pass = pass.with("axes", Vec::from_iter(axes).join(","));
        let new_size = |(it, name): (&Change, &Name)| Some((name.clone(), it.new.known()? as usize));
        let schedule = Schedule::new(&passes.plugins, &[pass], &[], passes.limits, Some(&crate::mxnet::LOWERING))?
            .allowing_unchecked(passes.allow_unchecked)
            .intending(changes.iter().zip(&names).filter_map(new_size).collect(), &passes.check_inputs);
        let run = |schedule: &Schedule, module: &mut Module| schedule.run(module, &passes.cancel);
        let mut report = model.run_schedule(schedule, run).map_err(refuse)?;

        rename_sizes(&mut model.module, |name| Some(changes[names.iter().position(|own| own == name)?].new.clone()));
        let model = fix(model, shapes).map_err(refuse)?;
        state_final_types(&model, &mut report);
        Ok((model, report))
    }

    /// Moves the changes of fixed sizes from `shape` to `changes`, and describes the request.
    fn find_changes(&self, place: usize, shape: &mut InputShape, changes: &mut Vec<Change>) -> Result<String> {
        let input = self.module[Module::MAIN].inputs[place];
        let declared = self.module[input].declared.as_deref().cloned().unwrap_or_default();
        let wanted = Vec::from_iter(shape.dims.iter().map(Dim::to_string)).join(",");
        let request = format!("input {:?} is {declared}, and cannot become [{}]", shape.name, wanted.escape_debug());
        let refuse = |reason: &str| Err(Error::ShapeChange { request: request.clone(), reason: reason.into() });
        let is_valid = |dim: &Dim| dim.name().map_or(dim.known() >= Some(0) || *dim == Dim::Unknown, |it| is_name(it));
        if !shape.dims.iter().all(is_valid) {
            return refuse("a size is a number from 0, or a name of letters, digits and underscores");
        }
        let old_dims = dims(&declared);
        if !old_dims.is_empty() && old_dims.len() != shape.dims.len() {
            return refuse("the number of its axes cannot change");
        }
        for (axis, (old, new)) in old_dims.iter().zip(&mut shape.dims).enumerate() {
            let Some(old) = old.known().filter(|&old| old >= 0 && new.known() != Some(old)) else { continue };
            if self.module[input].weight.is_some() {
                return refuse("it has a default of the old shape");
            }
            if old == 0 {
                return refuse("a size of 0 cannot be traced");
            }
            changes.retain(|earlier| (earlier.input, earlier.axis) != (place, axis));
            changes.push(Change { input: place, axis, old, new: std::mem::replace(new, old.into()) });
        }
        Ok(request)
    }
}

/// A name for each change. Changes without one share a temporary name if they have the same old and new size.
fn names(module: &Module, changes: &[Change]) -> Vec<Name> {
    let values = (0..module.value_bound() as u32).filter_map(|id| module.value(ValueId(id)).ok());
    let declared = values.filter_map(|value| value.declared.as_deref()).flat_map(dims);
    let taken = declared.chain(changes.iter().map(|change| &change.new)).filter_map(Dim::name);
    // No name that is taken has as many underscores at its start.
    let prefix =
        "_".repeat(taken.map(|name| name.len() - name.trim_start_matches('_').len()).max().map_or(0, |it| it + 1));
    let name = |change: &Change| match (change.new.name(), change.new.known()) {
        (Some(name), _) => name.clone(),
        (None, Some(new)) => format!("{prefix}from_{}_to_{new}", change.old).into(),
        (None, None) => format!("{prefix}axis_{}_from_{}", change.axis, change.old).into(),
    };
    changes.iter().map(name).collect()
}

/// The pass has reported inputs and outputs with the temporary names.
fn state_final_types(model: &Model, report: &mut Report) {
    let starts = |kind: &'static str, ports: Vec<Port>| {
        ports.into_iter().map(move |port| (format!("{kind} {:?}", port.name), port.ty))
    };
    let types: HashMap<_, _> = starts("input", model.inputs()).chain(starts("output", model.outputs())).collect();
    for line in report.passes.iter_mut().flat_map(|pass| &mut pass.model_changes) {
        let ty = line.rsplit_once(" was ").and_then(|(port, _)| types.get(port));
        if let Some((ty, (before, _))) = ty.zip(line.rsplit_once(" and is ")) {
            *line = format!("{before} and is {}", crate::escape(&ty.to_string()));
        }
    }
}
