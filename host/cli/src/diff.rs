//! `tensorcell diff`

use std::path::Path;

use anyhow::ensure;
use serde_json::{Value, json};
use tensorcell::diff::{Change, Diff, Region};

use crate::page::{self, Page};
use crate::{CommandOutput, args, counts};

/// How many rows of regions or of weights are printed.
const MAX_ROWS: usize = 20;

pub fn diff(args: &args::Diff) -> anyhow::Result<CommandOutput> {
    if let Some(path) = &args.html {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        ensure!(extension == "html" || extension == "htm", "{}: the page's name must end in .html", path.display());
    }
    ensure!(args.params.len() <= 2, "give --params once for A, and once more for B");
    let mut page = Page::default();
    let mut load = |path, side: usize| crate::models::load(path, args.params.get(side).map(AsRef::as_ref), &mut page);
    let models = [load(&args.before, 0)?, load(&args.after, 1)?];
    let diff = models[0].try_diff(&models[1])?;
    show(&diff, &mut page);
    if let Some(path) = &args.html {
        let [before, after] = names(&args.before, &args.after);
        tensorcell::replace_file(path, diff.to_html([&before, &after]).as_bytes()).map_err(tensorcell::Error::from)?;
        page.line(format_args!("Saved {}", path.display()));
    }
    let nodes = diff.nodes;
    let json = json!({
        "same": diff.is_empty(), "before": counts::json(&diff.before), "after": counts::json(&diff.after),
        "nodes": { "same": nodes.same, "changed": nodes.changed, "removed": nodes.removed, "added": nodes.added },
        "interface": changes_json(&diff.interface), "metadata": changes_json(&diff.metadata),
        "weights": changes_json(&diff.weights), "regions": Value::from_iter(diff.regions.iter().map(region_json)),
        "files": crate::models::files_json(&models),
        "html": args.html.as_ref().map(|path| path.display().to_string()),
    });
    Ok(CommandOutput { page, json })
}

/// The models' names for the HTML page. Since pages get shared, folders are included only if the file names are equal.
fn names(before: &Path, after: &Path) -> [String; 2] {
    let shown = |path: &Path| {
        path.file_name()
            .filter(|_| before.file_name() != after.file_name())
            .unwrap_or(path.as_os_str())
            .display()
            .to_string()
    };
    [before, after].map(shown)
}

fn cells(change: &Change) -> [String; 3] {
    [Some(&change.what), change.before.as_ref(), change.after.as_ref()]
        .map(|cell| cell.map_or("-".into(), |it| page::short(it)))
}

fn show_rest(count: usize, page: &mut Page) {
    if count > MAX_ROWS {
        page.line(format_args!("And {} more; see --html or --json", count - MAX_ROWS));
    }
}

fn show(diff: &Diff, page: &mut Page) {
    if diff.is_empty() {
        return page.line("The models are the same");
    }
    counts::show(&diff.before, &diff.after, page);
    page.table(["Interface", "Before", "After"], diff.interface.iter().map(cells));
    page.table(["Metadata", "Before", "After"], diff.metadata.iter().map(cells));
    let weight = |change: &Change| {
        let [name, before, after] = cells(change);
        [name, before, after, change.largest_difference.map_or(String::new(), |difference| format!("{difference:.2e}"))]
    };
    page.table(["Weight", "Before", "After", ">Differs by"], diff.weights.iter().take(MAX_ROWS).map(weight));
    show_rest(diff.weights.len(), page);
    let region = |region: &Region| {
        let first = [region.places.len().to_string(), region.title(), page::short(&region.places[0])];
        let details = region.details.iter().take(3).map(cells);
        let details = details
            .map(|[what, before, after]| [String::new(), format!("  {what}: {before} -> {after}"), String::new()]);
        Vec::from_iter([first].into_iter().chain(details))
    };
    page.table([">Places", "Change", "First at"], diff.regions.iter().take(MAX_ROWS).flat_map(region));
    show_rest(diff.regions.len(), page);
    page.blank_line();
    let nodes = diff.nodes;
    page.line(format_args!(
        "Nodes other than Constant: {} removed, {} added, {} changed, {} the same",
        nodes.removed, nodes.added, nodes.changed, nodes.same
    ));
}

fn changes_json(changes: &[Change]) -> Value {
    let entry = |it: &Change| json!({ "what": it.what, "before": it.before, "after": it.after, "largest_difference": it.largest_difference });
    changes.iter().map(entry).collect()
}

fn region_json(region: &Region) -> Value {
    json!({
        "removed": region.removed, "added": region.added, "changed": region.changed, "places": region.places,
        "details": changes_json(&region.details),
    })
}
