//! C, built by zig, which brings clang, a linker and a libc for WebAssembly in one package.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use walkdir::WalkDir;
use wit_bindgen_core::Files;
use wit_parser::{Resolve, WorldKey};

use super::Language;
use crate::error::At;
use crate::tool::Tool;
use crate::{Error, Project, Result, embedded};

pub static C: Language = Language { name: "c", source: "plugin.c", sdks: &["c"], prepare, compile, incremental: false };

const ZIG: Tool = Tool { name: "zig", install: "pip install ziglang" };
/// The ways to start it. The package from PyPI has no program named `zig`.
const ZIG_COMMANDS: [&[&str]; 4] =
    [&["python-zig"], &["zig"], &["python3", "-m", "ziglang"], &["python", "-m", "ziglang"]];

// Paths are relative to the project, so that messages are short and the plugin does not depend on its folder.
const BINDINGS: &str = ".tensorcell/sdk/c/bindings";
const OBJECTS: &str = ".tensorcell/objects";
const TARGET: [&str; 5] = ["-target", "wasm32-wasi", "-msimd128", "-O2", "-gline-tables-only"];
/// With `-O2`, zig would turn `assert` off.
const COMPILE: [&str; 6] =
    ["-c", "-UNDEBUG", "-Wall", "-Wextra", "-I.tensorcell/sdk/c/include", "-I.tensorcell/sdk/c/bindings"];
const COMPILE_CPP: [&str; 3] = ["-std=c++20", "-fno-exceptions", "-I.tensorcell/sdk/cpp/include"];
/// The host wipes a plugin's whole memory after each call, and zig's own stack is 16 MiB.
const LINK: [&str; 2] = ["-mexec-model=reactor", "-Wl,-z,stack-size=1048576"];
/// The interfaces that a compiled plugin neither imports nor exports.
const FOR_INTERPRETERS: [&str; 2] = ["interpreter", "refusals"];

/// Generates `wit.h` and `wit.c`, in which `graph.nodes` is `wit_graph_nodes`.
pub(super) fn prepare(project: &Project) -> Result {
    let files =
        bindings(&project.wit()).map_err(|error| Error::Build(format!("cannot generate bindings: {error:#}")))?;
    files
        .iter()
        .try_for_each(|(name, contents)| embedded::write_if_changed(&project.dir.join(BINDINGS).join(name), contents))
}

/// Binds the interfaces of the package. The linker drops the imports that a plugin never calls.
fn bindings(wit: &Path) -> anyhow::Result<Files> {
    let mut resolve = Resolve::default();
    let (package, _) = resolve.push_dir(wit)?;
    let mut options = wit_bindgen_c::Opts { no_helpers: true, ..Default::default() };
    let mut items = String::new();
    for (name, &id) in &resolve.packages[package].interfaces {
        if FOR_INTERPRETERS.contains(&name.as_str()) {
            continue;
        }
        let key = WorldKey::Interface(id);
        let is_exported = resolve.worlds.iter().any(|(_, world)| world.exports.contains_key(&key));
        if let Some(path) = resolve.id_of(id) {
            items += &format!("{} {path};", if is_exported { "export" } else { "import" });
            options.rename.push((path, format!("wit_{}", name.replace('-', "_"))));
        }
    }
    let package = resolve.push_str("sdk.wit", &format!("package tensorcell:sdk; world wit {{ {items} }}"))?;
    let world = resolve.select_world(&[package], None)?;
    let mut files = Files::default();
    options.build().generate(&mut resolve, world, &mut files)?;
    Ok(files)
}

/// Builds the sources in the project's folder and under `src/`, with the SDK's.
pub(super) fn compile(project: &Project) -> Result<Vec<u8>> {
    let command = |words: &[&str]| {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(&project.dir);
        command
    };
    let works = |words: &&[&str]| command(words).arg("version").output().is_ok_and(|output| output.status.success());
    let found = ZIG_COMMANDS.into_iter().find(works).ok_or_else(|| ZIG.missing())?;
    let zig = |is_cpp: bool| {
        let mut zig = command(found);
        zig.arg(if is_cpp { "c++" } else { "cc" }).args(TARGET);
        zig
    };

    let own = [sources(project, "", 1), sources(project, "src", usize::MAX)].concat();
    if own.is_empty() {
        return Err(Error::Build(format!("there is no source file, such as {}", project.language.source)));
    }
    let objects = project.dir.join(OBJECTS);
    fs::create_dir_all(&objects).at(&objects)?;
    let mut link = zig(own.iter().any(|(_, is_cpp)| *is_cpp));
    // `abort.c` comes first, or the linker would have taken libc's `abort` by the time it met ours.
    let sdk = embedded::sdk_files("c/src").into_iter().map(|(path, _)| Path::new(".tensorcell/sdk/c/src").join(path));
    let sdk = sdk.filter(|path| path.extension() == Some("c".as_ref())).chain([Path::new(BINDINGS).join("wit.c")]);
    for (index, (source, is_cpp)) in sdk.map(|path| (path, false)).chain(own).enumerate() {
        let object = format!("{OBJECTS}/{index}.o");
        let flags = if is_cpp { &COMPILE_CPP[..] } else { &[] };
        ZIG.run(zig(is_cpp).args(COMPILE).args(flags).arg(source).args(["-o", &object]))?;
        link.arg(object);
    }
    let module = objects.join("module.wasm");
    ZIG.run(link.arg(format!("{BINDINGS}/wit_component_type.o")).args(LINK).arg("-o").arg(&module))?;
    fs::read(&module).at(&module)
}

/// The source files under a folder of the project, each with whether it is C++.
fn sources(project: &Project, folder: &str, depth: usize) -> Vec<(PathBuf, bool)> {
    let walk = WalkDir::new(project.dir.join(folder)).max_depth(depth).follow_links(true).sort_by_file_name();
    let visible = walk.into_iter().flatten().filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    let source = |entry: walkdir::DirEntry| {
        let is_cpp = ["cpp", "cc", "cxx"].contains(&entry.path().extension()?.to_str()?);
        let path = entry.path().strip_prefix(&project.dir).ok()?;
        // A name that starts with `-` or `@` must not be mistaken for a flag.
        let is_plain = !path.as_os_str().to_string_lossy().starts_with(['-', '@']);
        (is_cpp || path.extension()? == "c").then(|| (Path::new(if is_plain { "" } else { "." }).join(path), is_cpp))
    };
    visible.filter(|entry| entry.file_type().is_file()).filter_map(source).collect()
}
