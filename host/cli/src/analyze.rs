//! `tensorcell analyze`

use serde_json::json;

use crate::page::Page;
use crate::{CommandOutput, args, models, passes};

pub fn analyze(args: &args::Analyze) -> anyhow::Result<CommandOutput> {
    let mut page = Page::default();
    let model = models::load(&args.model.model, args.model.params.as_deref(), &mut page)?;
    let mut json = json!({});
    models::extend_json(&model, &mut json);
    let mut chosen = passes::load(&args.passes, &args.shape)?;
    chosen.check_inputs = passes::read_inputs(args.inputs.as_deref())?;
    let report = model.with_inputs_like(&chosen.check_inputs).analyze_with(&chosen)?;

    passes::show(&report, &mut page);
    if report.passes.iter().all(|pass| pass.analysis.is_empty()) {
        page.blank_line();
        page.line("No pass returned a report. For parameters, FLOPs and memory, add: --pass count-costs");
    }
    passes::extend_json(&report, &mut json);
    Ok(CommandOutput { page, json })
}
