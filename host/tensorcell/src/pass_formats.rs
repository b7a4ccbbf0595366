//! File formats for passes: the other models and tensors that they load, and descriptions.

use std::sync::{Arc, Mutex, PoisonError};

use tensorcell_formats::{self as formats, Format, Origin, numpy, onnx, safetensors};
use tensorcell_ir::{Module, Subject, Tensor, memory};
use tensorcell_passes::{Formats, PassSpec, Report, Schedule};
use tensorcell_sandbox::{Cancel, GrantedFile};

use crate::{Model, PassError, Passes, Result};

impl Model {
    /// Runs the passes. The files whose weights they take become the model's own.
    pub(crate) fn run_schedule(
        &mut self,
        schedule: Schedule,
        run: impl FnOnce(&Schedule, &mut Module) -> Result<Report, PassError>,
    ) -> Result<Report> {
        let formats = Arc::new(PassFormats::default());
        let schedule = schedule.with_formats(formats.clone());
        let backing = self.backing();
        let run = || Ok::<_, crate::Error>(run(&schedule, &mut self.module)?);
        let report = backing.reading(|| memory::catch(run))?;
        for origin in formats.origins.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
            origin.backing().check()?;
            self.origin.extend(origin);
        }
        report
    }
}

#[derive(Debug, Default)]
struct PassFormats {
    /// Those of the files that were loaded.
    origins: Mutex<Vec<Origin>>,
}

impl PassFormats {
    /// A file may name others, which must be in the granted folder too.
    fn keep(&self, file: &GrantedFile, origin: Origin) -> Result<(), String> {
        if !origin.files().iter().all(|path| path.starts_with(&file.folder)) {
            return Err("its weights lie outside the granted folder".into());
        }
        self.origins.lock().unwrap_or_else(PoisonError::into_inner).push(origin);
        Ok(())
    }
}

/// The message, with paths relative to the granted folder.
fn relative(file: &GrantedFile, message: impl ToString) -> String {
    message.to_string().replace(&file.folder.join("").display().to_string(), "")
}

impl Formats for PassFormats {
    fn load_model(&self, file: &GrantedFile, opset: Option<i64>) -> Result<Module, String> {
        // Its reader looks for a parameter file, and would follow a link out of the granted folder.
        if Format::of(&file.path).is_ok_and(|format| format == Format::Mxnet) {
            return Err("it is an MXNet model; convert it to ONNX first".into());
        }
        let (module, origin) = formats::load(&file.path).map_err(|error| relative(file, error.problem))?;
        self.keep(file, origin.clone())?;
        let prepare = || -> Result<Module> {
            let model = Model { module, origin }.lowered()?.into_owned();
            let header = &model.module.header;
            let mut passes = Passes { cancel: Cancel::current(), ..Passes::default() };
            if !header.functions.is_empty() {
                passes = passes.select(PassSpec::new("inline-functions"));
            }
            if let Some(opset) = opset.filter(|&opset| header.opsets.version("").is_some_and(|own| own != opset)) {
                passes = passes.select(PassSpec::new("convert-opset").with("to", opset));
            }
            Ok(if passes.selected.is_empty() { model } else { model.optimize_with(&passes)?.0 }.module)
        };
        prepare().map_err(|error| relative(file, error))
    }

    fn load_tensors(&self, file: &GrantedFile, room: usize) -> Result<Vec<(String, Tensor)>, String> {
        let problem = |error: formats::Error| relative(file, error.problem);
        if file.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npz")) {
            return numpy::read_npz_within(&file.path, room).map_err(problem);
        }
        let (tensors, origin) = safetensors::read(&file.path).map_err(problem)?;
        self.keep(file, origin).map(|()| tensors)
    }

    fn description(&self, module: &Module, subject: Subject) -> String {
        onnx::description(module, subject)
    }

    fn set_description(&self, module: &mut Module, subject: Subject, text: &str) {
        onnx::set_description(module, subject, text);
    }
}
