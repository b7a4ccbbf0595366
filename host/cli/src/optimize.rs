//! `tensorcell optimize`

use std::collections::HashSet;
use std::time::Instant;

use serde_json::json;
use tensorcell::{Error, Format, Model, Port, SaveOptions};

use crate::page::{self, Page};
use crate::{CommandOutput, args, counts, loading, models, passes};

pub fn optimize(args: &args::Optimize) -> anyhow::Result<CommandOutput> {
    let started = Instant::now();
    // A wrong extension is refused before the work, not after it.
    let format = Format::of(&args.output).map_err(Error::from)?;
    let mut page = Page::default();
    let model =
        loading::beside_standard_plugin(|| models::load(&args.model.model, args.model.params.as_deref(), &mut page))?;
    let mut chosen = passes::load(&args.passes, &args.shape)?;
    chosen.check |= args.check || args.inputs.is_some();
    chosen.check_inputs = passes::read_inputs(args.inputs.as_deref())?;
    let (model, resized) = model.change_shapes(&std::mem::take(&mut chosen.shapes), &chosen)?;
    let before = model.summary();
    let given = model.inputs();
    let model = model.with_inputs_like(&chosen.check_inputs);
    let (model, mut report) = model.optimize_for(format, &chosen)?;
    report.passes.splice(..0, resized.passes);
    let after = model.summary();
    let mut options = SaveOptions::default();
    options.external_data = args.external_data;
    let data = model.save_with(&args.output, &options)?.map(|path| path.display().to_string());
    let output = args.output.display().to_string();
    let elapsed = started.elapsed();

    passes::show(&report, &mut page);
    counts::show(&before, &after, &mut page);
    page.blank_line();
    let hints = Vec::from_iter(freezing_hint(&model, &given));
    for hint in hints.iter() {
        page.line(format_args!("{hint}"));
    }
    let files = data.as_ref().map_or(output.clone(), |data| format!("{output} and {data}"));
    page.line(format_args!("Saved {files} in {}", page::time(elapsed)));

    let mut json = json!({
        "output": output, "external_data": data, "before": counts::json(&before), "after": counts::json(&after),
        "seconds": elapsed.as_secs_f64(), "hints": hints,
    });
    passes::extend_json(&report, &mut json);
    models::extend_json(&model, &mut json);
    // The process is about to end, and freeing a long graph piece by piece would only delay that.
    std::mem::forget(model);
    Ok(CommandOutput { page, json })
}

/// Suggests freezing the inputs that have defaults. Inputs that a pass added are not among those `given`, and do not
/// count.
fn freezing_hint(model: &Model, given: &[Port]) -> Option<String> {
    let given: HashSet<_> = given.iter().map(|port| &port.name).collect();
    let count = model.inputs().iter().filter(|port| port.optional && given.contains(&port.name)).count();
    (count > 0).then(|| {
        format!(
            "The inputs include {}, which cannot be folded or fused. If no caller overrides them, add: \
             --pass freeze-weights --pass standard",
            page::plural(count, "weight")
        )
    })
}
