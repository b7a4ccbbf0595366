//! `tensorcell optimize`

use std::time::Instant;

use serde_json::json;
use tensorcell::{Error, Format, Model, SaveOptions, Summary};

use crate::page::{self, Page};
use crate::{Answer, args, passes};

pub fn optimize(args: &args::Optimize) -> anyhow::Result<Answer> {
    let started = Instant::now();
    // A wrong extension is refused before the work, not after it.
    Format::of(&args.output).map_err(Error::from)?;
    let model = Model::load(&args.model)?.with_shapes(&args.shape)?;
    let before = model.summary();
    let (model, report) = model.optimize_with(&passes::load(&args.passes)?)?;
    let after = model.summary();
    let mut options = SaveOptions::default();
    options.external_data = args.external_data;
    let data = model.save_with(&args.output, &options)?.map(|path| path.display().to_string());
    let (output, elapsed) = (args.output.display().to_string(), started.elapsed());

    let mut page = Page::default();
    passes::show(&report, &mut page);
    page.gap();
    page.line(format_args!("Nodes    {} -> {}", before.nodes, after.nodes));
    page.line(format_args!("Weights  {} -> {}", page::size(before.weight_bytes), page::size(after.weight_bytes)));
    let files = data.as_ref().map_or(output.clone(), |data| format!("{output} and {data}"));
    page.line(format_args!("Saved {files} in {}", page::time(elapsed)));

    let size = |summary: Summary| json!({ "nodes": summary.nodes, "weight_bytes": summary.weight_bytes });
    let mut json = json!({
        "output": output, "external_data": data, "before": size(before), "after": size(after),
        "seconds": elapsed.as_secs_f64(),
    });
    passes::extend_json(&report, &mut json);
    Ok(Answer { page, json })
}
