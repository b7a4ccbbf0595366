//! Declaring what a plugin offers.

use crate::{Graph, OptionValue, Result, wit};

/// Makes the crate a plugin. The argument is an expression that gives a [`Plugin`].
#[macro_export]
macro_rules! export {
    ($plugin:expr) => {
        const _: () = {
            use $crate::bindings::exports::tensorcell::plugin::{manifest, passes};

            // Only WebAssembly can link the exports. Elsewhere the code is merely checked.
            #[allow(dead_code)]
            struct Exports;

            #[allow(dead_code)]
            fn declared() -> $crate::Plugin {
                $plugin
            }

            impl manifest::Guest for Exports {
                fn describe(host_version: String) -> ::std::result::Result<String, String> {
                    $crate::Plugin::describe(declared, &host_version)
                }
            }

            impl passes::Guest for Exports {
                fn run(name: String, graph: u32) -> ::std::result::Result<(), String> {
                    $crate::Plugin::run(declared, &name, graph)
                }
            }

            #[cfg(target_arch = "wasm32")]
    $crate::bindings::export_bindings!(Exports with_types_in $crate::bindings);
        };
    };
}

/// A plugin's name and version, and what it offers. Give it to [`export!`](crate::export).
pub struct Plugin {
    name: &'static str,
    version: &'static str,
    description: &'static str,
    passes: Vec<Pass>,
    pipelines: Vec<(&'static str, &'static str, &'static [&'static [&'static str]])>,
    accept_host: fn(&str) -> Result,
}

/// A function over a graph, with a name and what the host needs to know about it.
pub struct Pass {
    name: &'static str,
    description: &'static str,
    operators: &'static [&'static str],
    /// Each as JSON.
    options: Vec<String>,
    changes_results: bool,
    run: Box<dyn Fn(Graph) -> Result>,
}

impl Plugin {
    /// A plugin that offers nothing yet.
    pub fn new(name: &'static str, version: &'static str) -> Self {
        Self { name, version, description: "", passes: Vec::new(), pipelines: Vec::new(), accept_host: |_| Ok(()) }
    }

    /// Describes it in one line.
    pub fn about(self, description: &'static str) -> Self {
        Self { description, ..self }
    }

    /// Adds a pass. Unless the user names some, passes run in the order in which they are added.
    pub fn pass(mut self, pass: Pass) -> Self {
        self.passes.push(pass);
        self
    }

    /// Adds a pipeline. Each stage lists passes, which repeat until they change nothing.
    pub fn pipeline(
        mut self,
        name: &'static str,
        description: &'static str,
        stages: &'static [&'static [&'static str]],
    ) -> Self {
        self.pipelines.push((name, description, stages));
        self
    }

    /// Shows the host's version, such as `0.1.0`, to a function that can decline it with a reason.
    pub fn accept_host(self, accept_host: fn(&str) -> Result) -> Self {
        Self { accept_host, ..self }
    }

    #[doc(hidden)]
    pub fn describe(declared: fn() -> Self, host_version: &str) -> std::result::Result<String, String> {
        report_panics();
        let plugin = declared();
        (plugin.accept_host)(host_version).map_err(|reason| reason.to_string())?;
        let pipelines = plugin.pipelines.iter().map(|(name, description, stages)| {
            let stages = array(stages.iter().map(|stage| strings(stage)));
            format!(r#"{{"name":{},"description":{},"stages":{stages}}}"#, quote(name), quote(description))
        });
        Ok(format!(
            r#"{{"name":{},"version":{},"description":{},"passes":{},"pipelines":{}}}"#,
            quote(plugin.name),
            quote(plugin.version),
            quote(plugin.description),
            array(plugin.passes.iter().map(Pass::json)),
            array(pipelines),
        ))
    }

    #[doc(hidden)]
    pub fn run(declared: fn() -> Self, name: &str, graph: u32) -> std::result::Result<(), String> {
        report_panics();
        let plugin = declared();
        let pass = plugin.passes.iter().find(|pass| pass.name == name).ok_or("there is no such pass")?;
        (pass.run)(Graph::enter(graph)).map_err(|error| error.to_string())
    }
}

impl Pass {
    /// A pass that calls `run` for the main graph and then for each nested one.
    pub fn new(name: &'static str, run: impl Fn(Graph) -> Result + 'static) -> Self {
        Self { name, description: "", operators: &[], options: Vec::new(), changes_results: false, run: Box::new(run) }
    }

    /// Describes it in one line.
    pub fn about(self, description: &'static str) -> Self {
        Self { description, ..self }
    }

    /// Lets the host skip it when none of these operators occurs in the model.
    pub fn operators(self, operators: &'static [&'static str]) -> Self {
        Self { operators, ..self }
    }

    /// Declares an option of the default's type. Read it with [`option`](crate::option).
    pub fn option<T: OptionValue>(self, name: &str, default: T, help: &str) -> Self {
        self.declare(name, T::TYPE, &default.json(), help)
    }

    /// Declares an option that the user must give.
    pub fn required_option<T: OptionValue>(self, name: &str, help: &str) -> Self {
        self.declare(name, T::TYPE, "null", help)
    }

    /// Declares that the model may compute something else afterwards. The pass then runs only when it is named.
    pub fn changes_results(self) -> Self {
        Self { changes_results: true, ..self }
    }

    fn declare(mut self, name: &str, ty: &str, default: &str, help: &str) -> Self {
        let (name, help) = (quote(name), quote(help));
        self.options.push(format!(r#"{{"name":{name},"type":"{ty}","default":{default},"help":{help}}}"#));
        self
    }

    fn json(&self) -> String {
        format!(
            r#"{{"name":{},"description":{},"operators":{},"options":[{}],"changes-results":{}}}"#,
            quote(self.name),
            quote(self.description),
            strings(self.operators),
            self.options.join(","),
            self.changes_results,
        )
    }
}

fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.payload_as_str().unwrap_or("no message");
        match panic.location() {
            Some(place) => wit::log::panic(&format!("{message} (at {place})")),
            None => wit::log::panic(message),
        }
    }));
}

/// A JSON string. A library for this would double the size of a small plugin.
pub(crate) fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\0'..' ' => quoted += &format!("\\u{:04x}", c as u32),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

fn strings(texts: &[&str]) -> String {
    array(texts.iter().map(|text| quote(text)))
}

fn array(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(","))
}
