//! `--print-after`

use std::sync::{Arc, Mutex, PoisonError};

use serde_json::json;
use tensorcell::PassObserver;
use tensorcell_ir::text::{self, Style};

use crate::CommandOutput;
use crate::page::Page;

/// The name of each requested pass, and the graph after it. They are collected here so that they are printed even if a
/// later pass fails.
#[derive(Clone, Default)]
pub struct PrintedGraphs(Arc<Mutex<Vec<(String, String)>>>);

impl PrintedGraphs {
    pub fn observer(&self, names: &[String]) -> PassObserver {
        let printed = self.0.clone();
        PassObserver::new(names.into(), move |name, module| {
            let graph = text::print_with(module, Style { max_elements: Some(16), inferred_types: true });
            printed.lock().unwrap_or_else(PoisonError::into_inner).push((name.into(), graph));
        })
    }

    /// Puts the graphs before the rest of the command's output.
    pub fn add_to(&self, names: &[String], out: &mut CommandOutput) {
        if names.is_empty() {
            return;
        }
        let printed = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut page = Page::default();
        for (name, graph) in printed.iter() {
            page.line(format_args!("# After {name}"));
            for line in graph.lines() {
                page.line(line);
            }
            page.blank_line();
        }
        for name in names.iter().filter(|&name| printed.iter().all(|(own, _)| own != name)) {
            page.line(format_args!("# Nothing to print: {name} did not run to its end"));
        }
        for line in std::mem::take(&mut out.page).into_text().lines() {
            page.line(line);
        }
        out.page = page;
        out.json["printed"] = printed.iter().map(|(name, graph)| json!({ "after": name, "text": graph })).collect();
    }
}
