//! What a plugin asks for beyond its input, as its imports show.

use tensorcell::Plugin;

/// A stable name, the start of the imports that ask for it, and what a plugin gets.
const ACCESS: [(&str, &[&str], &str); 7] = [
    ("read-files", &["files.read"], "only the folder named with --allow-read"),
    ("write-files", &["files.write"], "only the folder named with --allow-write"),
    ("filesystem", &["wasi:filesystem/"], "nothing: it sees no folder"),
    ("network", &["wasi:sockets/", "wasi:http/"], "nothing: every request is refused"),
    ("environment", &["wasi:cli/environment"], "nothing: it is empty"),
    ("clock", &["wasi:clocks/"], "a virtual one"),
    ("random", &["wasi:random/"], "numbers that follow the seed"),
];

/// The name of each kind of access, and what the plugin gets of it.
pub fn asked(plugin: &Plugin) -> Vec<[&'static str; 2]> {
    let imports = plugin.imports();
    let is_asked = |starts: &[&str]| imports.iter().any(|import| starts.iter().any(|start| import.starts_with(start)));
    ACCESS.into_iter().filter(|(_, starts, _)| is_asked(starts)).map(|(name, _, gets)| [name, gets]).collect()
}
