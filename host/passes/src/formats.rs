//! What passes need of file formats, which the caller supplies.

use std::fmt::Debug;
use std::sync::Arc;

use tensorcell_ir::{Module, Subject, Tensor};
use tensorcell_sandbox::GrantedFile;

use crate::Schedule;

/// Reads files and descriptions for a pass. An error goes to the plugin, so it names no path of the host.
pub trait Formats: Debug + Send + Sync {
    /// A model without functions, converted to this version of the default domain.
    fn load_model(&self, file: &GrantedFile, opset: Option<i64>) -> Result<Module, String>;

    /// The named tensors of a file. Those that are compressed may take `room` bytes together.
    fn load_tensors(&self, file: &GrantedFile, room: usize) -> Result<Vec<(String, Tensor)>, String>;

    /// A description, which is empty if there is none.
    fn description(&self, module: &Module, subject: Subject) -> String;

    /// Sets a description.
    fn set_description(&self, module: &mut Module, subject: Subject, text: &str);
}

impl Schedule {
    /// Lets the passes read other files and descriptions.
    pub fn with_formats(mut self, formats: Arc<dyn Formats>) -> Self {
        self.checking.formats = Some(formats);
        self
    }
}
