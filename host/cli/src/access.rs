//! The capabilities that a plugin requests, judging by its imports.

use tensorcell::Plugin;

/// Each capability's stable name, the prefixes of the imports that request it, and what a plugin actually gets.
const ACCESS: [(&str, &[&str], &str); 7] = [
    ("read-files", &["files.read"], "only the folder named with --allow-read"),
    ("write-files", &["files.write"], "only the folder named with --allow-write"),
    ("filesystem", &["wasi:filesystem/"], "nothing: it sees no folder"),
    ("network", &["wasi:sockets/", "wasi:http/"], "nothing: every request is refused"),
    ("environment", &["wasi:cli/environment"], "nothing: it is empty"),
    ("clock", &["wasi:clocks/"], "a virtual one"),
    ("random", &["wasi:random/"], "numbers that follow the seed"),
];

/// What every build of CPython imports, and no plugin gets.
const NEVER_GRANTED: [&str; 3] = ["filesystem", "network", "environment"];

/// The name of each capability that the plugin requests, and what it actually gets. Our own interpreter requests them
/// all, whatever it runs, so for that these are the ones that a plugin can reach.
pub fn requested(plugin: &Plugin) -> Vec<[&'static str; 2]> {
    let imports = plugin.imports();
    let is_requested =
        |prefixes: &[&str]| imports.iter().any(|import| prefixes.iter().any(|prefix| import.starts_with(prefix)));
    let is_moot = |name: &str| plugin.uses_our_interpreter() && NEVER_GRANTED.contains(&name);
    ACCESS
        .into_iter()
        .filter(|(name, prefixes, _)| is_requested(prefixes) && !is_moot(name))
        .map(|(name, _, gets)| [name, gets])
        .collect()
}
