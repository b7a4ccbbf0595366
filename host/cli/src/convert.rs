//! `tensorcell convert`

use std::sync::Arc;
use std::time::Instant;

use serde_json::json;
use tensorcell::{ConvertOptions, Converted};

use crate::page::{self, Page};
use crate::{CommandOutput, args, graphs};

pub fn convert(args: &args::Convert) -> anyhow::Result<CommandOutput> {
    let started = Instant::now();
    let mut options = ConvertOptions::default();
    options.read = graphs::read_options(&args.read);
    options.node_data = args.node_data.clone();
    options.max_memory = args.max_memory;
    options.indexes = args.index.clone();
    let show = graphs::progress_bar()?;
    options.progress = Some(Arc::new(move |stage, done, total| show(stage.name(), done, total)));
    let Converted { nodes, edges, notes, .. } = tensorcell::convert_graph(&args.inputs, &args.output, &options)?;
    drop(options);

    let output = args.output.display().to_string();
    let elapsed = started.elapsed();
    let notes = crate::wording::all_worded(&notes);
    let mut page = Page::default();
    for note in &notes {
        page.line(note);
    }
    page.line(format_args!("Saved {output} in {}: {}", page::time(elapsed), graphs::counts(nodes, edges)));
    let json =
        json!({ "output": output, "nodes": nodes, "edges": edges, "seconds": elapsed.as_secs_f64(), "notes": notes });
    Ok(CommandOutput { page, json })
}
