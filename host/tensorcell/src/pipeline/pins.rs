//! Comparing a pipeline file's plugins with their pins.

use tensorcell_plugin::Plugin;
use tensorcell_sandbox::{ErrorKind as PluginProblem, LoadOptions};

use super::{PinnedPlugin, PipelineFile};
use crate::{ErrorKind, Result};

impl PipelineFile {
    /// The SHA-256 that one of its plugins has now, which is what to pin. The plugin is read, and not loaded.
    pub fn digest(&self, plugin: &PinnedPlugin) -> Result<String> {
        self.digest_of(plugin, &self.contents(plugin)?)
    }

    /// The error lists every pin that is missing or wrong, so that one edit corrects them all.
    pub(super) fn check_pins(&self) -> Result<()> {
        let mut faults = Vec::new();
        for plugin in &self.plugins {
            let bytes = self.contents(plugin)?;
            let actual = self.digest_of(plugin, &bytes)?;
            if plugin.sha256.as_ref() != Some(&actual) {
                faults.push((plugin.line, fault(plugin, &bytes, &actual)));
            }
        }
        let Some(((line, first), others)) = faults.split_first() else { return Ok(()) };
        let others = String::from_iter(others.iter().map(|(line, fault)| format!(". Line {line}: {fault}")));
        Err(self.error(*line, ErrorKind::Plugin, format!("{first}{others}")))
    }

    fn contents(&self, plugin: &PinnedPlugin) -> Result<Vec<u8>> {
        let unreadable = |why: &dyn std::fmt::Display| {
            let path = plugin.path.display();
            let problem = format!("cannot read the plugin {path}: {why}; its path is relative to the pipeline file");
            self.error(plugin.line, ErrorKind::Plugin, problem)
        };
        // Reading a pipe or a device could block, or take what was meant for another reader.
        match plugin.path.metadata() {
            Ok(found) if found.is_file() || found.is_dir() => {}
            Ok(_) => return Err(unreadable(&"it is neither a file nor a folder")),
            Err(error) => return Err(unreadable(&error)),
        }
        Plugin::read(&plugin.path).map_err(|error| self.error(plugin.line, ErrorKind::Plugin, error))
    }

    fn digest_of(&self, plugin: &PinnedPlugin, bytes: &[u8]) -> Result<String> {
        let too_large = |problem: PluginProblem| format!("plugin {}: {problem}", plugin.path.display());
        sha256(bytes).map_err(|problem| self.error(plugin.line, ErrorKind::Plugin, too_large(problem)))
    }
}

fn sha256(bytes: &[u8]) -> Result<String, PluginProblem> {
    LoadOptions::default().check_file(bytes)
}

fn fault(plugin: &PinnedPlugin, bytes: &[u8], actual: &str) -> String {
    let path = plugin.path.display();
    let Some(pin) = &plugin.sha256 else {
        return format!("the plugin {path} has no pin; once you have reviewed it, add sha256 = \"{actual}\"");
    };
    let unix = |text: &str| text.replace("\r\n", "\n");
    let variants = str::from_utf8(bytes).into_iter().flat_map(|text| [unix(text), unix(text).replace('\n', "\r\n")]);
    if variants.filter_map(|text| sha256(text.as_bytes()).ok()).any(|digest| digest == *pin) {
        return format!(
            "the plugin {path} differs from the pinned one in its line endings alone; if Git converts them, mark the \
             file `-text` in .gitattributes, or else write sha256 = \"{actual}\""
        );
    }
    format!("the plugin {path} is not the pinned {pin}; if you trust the change, write sha256 = \"{actual}\"")
}
