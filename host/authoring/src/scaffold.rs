//! New projects.

use std::fs::{self, File};
use std::io::Write;
use std::path::{self, Path, PathBuf};

use tensorcell::python;

use crate::error::At;
use crate::project::SETTINGS;
use crate::{Error, Kind, Language, Project, Result, embedded};

impl Project {
    /// Makes a small working project, and returns it with its files. If one of them exists, nothing is written.
    pub fn create(dir: &Path, kind: Kind, language: &'static Language) -> Result<(Self, Vec<PathBuf>)> {
        let whole = fs::canonicalize(dir).or_else(|_| path::absolute(dir)).at(dir)?;
        let name = name_from(&whole.file_name().unwrap_or_default().to_string_lossy());
        let files = files(&name, kind, language);
        if let Some(taken) = files.iter().map(|(path, _)| dir.join(path)).find(|path| path.symlink_metadata().is_ok()) {
            return Err(Error::Exists(taken));
        }
        for (path, text) in &files {
            let path = dir.join(path);
            path.parent().map_or(Ok(()), fs::create_dir_all).at(dir)?;
            File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())).at(&path)?;
        }
        let project = Self::open(dir)?;
        project.unpack()?;
        Ok((project, files.into_iter().map(|(path, _)| path).collect()))
    }
}

/// A name that files, manifests and every language's packages can have.
fn name_from(folder: &str) -> String {
    let words = folder.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut words = Vec::from_iter(words);
    if !words.first().is_some_and(|word| word.starts_with(char::is_alphabetic)) {
        words.insert(0, "plugin");
    }
    format!("{:.48}", words.join("-")).trim_end_matches('-').to_lowercase()
}

fn files(name: &str, kind: Kind, language: &Language) -> Vec<(PathBuf, String)> {
    // Python's sources are a plugin as they are.
    let (build, plugin) = if language.source == python::MAIN {
        ("tensorcell inspect .         # lists what it offers; there is nothing to build", ".")
    } else {
        ("tensorcell build .           # writes {{name}}.wasm", "{{name}}.wasm")
    };
    let (kind, language, source) = (kind.name(), language.name, language.source);
    let fill = |contents: &[u8]| {
        let text = String::from_utf8_lossy(contents).replace("{{build}}", build).replace("{{plugin}}", plugin);
        text.replace("{{name}}", name).replace("{{source}}", source).replace("\r\n", "\n")
    };
    let mut files = vec![
        (SETTINGS.into(), format!("name = \"{name}\"\nlanguage = \"{language}\"\nkinds = [\"{kind}\"]\n")),
        (".gitignore".into(), "/.tensorcell\n/target\n/*.wasm\n__pycache__\nnode_modules\n".into()),
    ];
    // Installing from Git, cargo reads every `Cargo.toml` in the repository, and rejects one with placeholders.
    let target =
        |path: &Path| if path.extension() == Some("in".as_ref()) { path.with_extension("") } else { path.into() };
    for folder in [format!("{language}/templates/all"), format!("{language}/templates/{kind}")] {
        files.extend(embedded::sdk_files(&folder).into_iter().map(|(path, contents)| (target(path), fill(contents))));
    }
    for (path, contents) in embedded::sdk_files(&format!("cases/{kind}")) {
        let folder = Path::new(if path.ends_with("README.md") { "" } else { "tests" });
        files.push((folder.join(path), fill(contents)));
    }
    files
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_folder_gives_a_name() {
        let long = format!("{} b", "a".repeat(47));
        let names = ["My Pass (2)", "3d_fuse", "日本語", "", "--x.y--", &long].map(super::name_from);
        assert_eq!(names, ["my-pass-2", "plugin-3d-fuse", "plugin", "plugin", "x-y", &long[..47]]);
    }
}
