//! `tensorcell new`, `build` and `test`

use std::time::Instant;

use serde_json::json;
use tensorcell_authoring::Project;

use crate::page::{self, Page};
use crate::{Answer, args};

pub fn new(args: &args::New) -> anyhow::Result<Answer> {
    let (project, files) = Project::create(&args.dir, args.kind, args.lang)?;
    let (dir, mut page) = (args.dir.display().to_string(), Page::default());
    let files = Vec::from_iter(files.iter().map(|file| file.display().to_string()));
    page.line(format_args!("Made the plugin {} in {dir}:", project.name));
    files.iter().for_each(|file| page.line(format_args!("  {file}")));
    page.gap();
    page.line(format_args!(
        "In that folder, edit {}, and run `tensorcell build` and `tensorcell test`.",
        args.lang.source
    ));
    let (kind, language) = (args.kind.name(), args.lang.name);
    let json = json!({ "dir": dir, "name": project.name, "kind": kind, "language": language, "files": files });
    Ok(Answer { page, json })
}

pub fn build(args: &args::Build) -> anyhow::Result<Answer> {
    let started = Instant::now();
    let built = Project::open(&args.dir)?.build(args.output.as_deref(), args.debug)?;
    let (output, elapsed, mut page) = (built.path.display().to_string(), started.elapsed(), Page::default());
    page.line(format_args!("Built {output} ({}) in {}", page::size(built.size), page::time(elapsed)));
    Ok(Answer { page, json: json!({ "output": output, "bytes": built.size, "seconds": elapsed.as_secs_f64() }) })
}
