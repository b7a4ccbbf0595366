//! Declaring what a plugin offers.

use crate::json::{array, quote, strings};
use crate::sampling::Rng;
use crate::{Graph, Group, Kernel, Node, Operator, Partitioner, Pass, Result, Rule, Sampler, Value, wit};

/// Makes the crate a plugin, from an expression that returns a [`Plugin`].
///
/// | The plugin has | Write |
/// |---|---|
/// | Passes | `export!(plugin)` |
/// | Samplers | `export!(samplers: plugin)` |
/// | Operators | `export!(operators: plugin)` |
/// | Partitioners | `export!(partitioners: plugin)` |
/// | Several kinds | `export!(passes, operators: plugin)` |
#[macro_export]
macro_rules! export {
    (@passes) => {
        impl $crate::bindings::passes::exports::tensorcell::plugin::passes::Guest for Exports {
            fn run(name: String, graph: u32) -> ::std::result::Result<(), String> {
                $crate::Plugin::run(declared, &name, graph)
            }
        }

        #[cfg(target_arch = "wasm32")]
        $crate::bindings::passes::export_passes!(Exports with_types_in $crate::bindings::passes);
    };
    (@samplers) => {
        impl $crate::bindings::samplers::exports::tensorcell::plugin::samplers::Guest for Exports {
            fn sample(name: String, seed: u64) -> ::std::result::Result<(), String> {
                $crate::Plugin::sample(declared, &name, seed)
            }
        }

        #[cfg(target_arch = "wasm32")]
        $crate::bindings::samplers::export_samplers!(Exports with_types_in $crate::bindings::samplers);
    };
    (@operators) => {
        impl $crate::bindings::operators::exports::tensorcell::plugin::operators::Guest for Exports {
            fn infer(operator: String) -> ::std::result::Result<(), String> {
                $crate::Plugin::infer(declared, &operator)
            }

            fn compute(operator: String) -> ::std::result::Result<(), String> {
                $crate::Plugin::compute(declared, &operator)
            }
        }

        #[cfg(target_arch = "wasm32")]
        $crate::bindings::operators::export_operators!(Exports with_types_in $crate::bindings::operators);
    };
    (@partitioners) => {
        impl $crate::bindings::partitioners::exports::tensorcell::plugin::partitioners::Guest for Exports {
            fn supported(name: String, graph: u32) -> ::std::result::Result<Vec<u32>, String> {
                $crate::Plugin::supported(declared, &name, graph)
            }

            fn accept(
                name: String,
                nodes: Vec<u32>,
                inputs: Vec<u32>,
                outputs: Vec<u32>,
            ) -> ::std::result::Result<bool, String> {
                $crate::Plugin::accept(declared, &name, nodes, [inputs, outputs])
            }
        }

        #[cfg(target_arch = "wasm32")]
        $crate::bindings::partitioners::export_partitioners!(Exports with_types_in $crate::bindings::partitioners);
    };
    ($($part:ident),+ : $plugin:expr) => {
        const _: () = {
            // Only WebAssembly can link the exports. Elsewhere the code is merely checked.
            #[allow(dead_code)]
            struct Exports;

            #[allow(dead_code)]
            fn declared() -> $crate::Plugin {
                $plugin
            }

            impl $crate::bindings::base::exports::tensorcell::plugin::manifest::Guest for Exports {
                fn describe(host_version: String) -> ::std::result::Result<String, String> {
                    $crate::Plugin::describe(declared, &[$(stringify!($part)),+], &host_version)
                }
            }

            #[cfg(target_arch = "wasm32")]
            $crate::bindings::base::export_manifest!(Exports with_types_in $crate::bindings::base);

            $(const _: () = { $crate::export!(@$part); };)+
        };
    };
    ($plugin:expr) => {
        $crate::export!(passes: $plugin);
    };
}

/// A plugin's name and version, and what it offers. Give it to [`export!`](crate::export).
pub struct Plugin {
    name: &'static str,
    version: &'static str,
    description: &'static str,
    passes: Vec<Pass>,
    samplers: Vec<Sampler>,
    operators: Vec<Operator>,
    partitioners: Vec<Partitioner>,
    pipelines: Vec<(&'static str, &'static str, &'static [&'static [&'static str]])>,
    accept_host: fn(&str) -> Result,
}

impl Plugin {
    /// A plugin that offers nothing yet.
    pub fn new(name: &'static str, version: &'static str) -> Self {
        Self {
            name,
            version,
            description: "",
            passes: Vec::new(),
            samplers: Vec::new(),
            operators: Vec::new(),
            partitioners: Vec::new(),
            pipelines: Vec::new(),
            accept_host: |_| Ok(()),
        }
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

    /// Adds a sampler.
    pub fn sampler(mut self, sampler: Sampler) -> Self {
        self.samplers.push(sampler);
        self
    }

    /// Adds an operator.
    pub fn operator(mut self, operator: Operator) -> Self {
        self.operators.push(operator);
        self
    }

    /// Adds a partitioner. Unless the user names some, partitioners run after the passes.
    pub fn partitioner(mut self, partitioner: Partitioner) -> Self {
        self.partitioners.push(partitioner);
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

    /// Passes the host's version, such as `0.1.0`, to a function that can refuse it with a reason.
    pub fn accept_host(self, accept_host: fn(&str) -> Result) -> Self {
        Self { accept_host, ..self }
    }

    #[doc(hidden)]
    pub fn describe(
        declared: fn() -> Self,
        exported: &[&str],
        host_version: &str,
    ) -> std::result::Result<String, String> {
        report_panics();
        let plugin = declared();
        let counts = [plugin.passes.len(), plugin.samplers.len(), plugin.operators.len(), plugin.partitioners.len()];
        for (part, count) in ["passes", "samplers", "operators", "partitioners"].into_iter().zip(counts) {
            if count > 0 && !exported.contains(&part) {
                return Err(format!("it declares {part} but does not export them; write `export!({part}: ...)`"));
            }
        }
        if plugin.operators.iter().any(|operator| operator.fallback.is_some()) && !exported.contains(&"passes") {
            return Err("a fallback is called as a pass; write `export!(passes, operators: ...)`".into());
        }
        (plugin.accept_host)(host_version).map_err(|reason| reason.to_string())?;
        let pipelines = plugin.pipelines.iter().map(|(name, description, stages)| {
            let stages = array(stages.iter().map(|stage| strings(stage)));
            format!(r#"{{"name":{},"description":{},"stages":{stages}}}"#, quote(name), quote(description))
        });
        Ok(format!(
            r#"{{"name":{},"version":{},"description":{},"passes":{},"pipelines":{},"samplers":{},
            "operators":{},"partitioners":{}}}"#,
            quote(plugin.name),
            quote(plugin.version),
            quote(plugin.description),
            array(plugin.passes.iter().map(Pass::json)),
            array(pipelines),
            array(plugin.samplers.iter().map(Sampler::json)),
            array(plugin.operators.iter().map(Operator::json)),
            array(plugin.partitioners.iter().map(Partitioner::json)),
        ))
    }

    #[doc(hidden)]
    pub fn run(declared: fn() -> Self, name: &str, graph: u32) -> std::result::Result<(), String> {
        report_panics();
        let plugin = declared();
        if let Ok(operator) = plugin.find_operator(name) {
            return operator.run_fallback(Graph::enter(graph)).map_err(|error| error.to_string());
        }
        let pass = plugin.passes.iter().find(|pass| pass.name == name).ok_or("there is no such pass")?;
        (pass.run)(Graph::enter(graph)).map_err(|error| error.to_string())
    }

    #[doc(hidden)]
    pub fn sample(declared: fn() -> Self, name: &str, seed: u64) -> std::result::Result<(), String> {
        report_panics();
        let plugin = declared();
        let sampler = plugin.samplers.iter().find(|sampler| sampler.name == name).ok_or("there is no such sampler")?;
        (sampler.run)(&mut Rng::new(seed)).map_err(|error| error.to_string())
    }

    #[doc(hidden)]
    pub fn infer(declared: fn() -> Self, name: &str) -> std::result::Result<(), String> {
        Self::with_resident(declared, |plugin| (plugin.find_operator(name)?.rule)(&Rule::CURRENT))
    }

    #[doc(hidden)]
    pub fn compute(declared: fn() -> Self, name: &str) -> std::result::Result<(), String> {
        Self::with_resident(declared, |plugin| (plugin.find_operator(name)?.kernel)(&Kernel::CURRENT))
    }

    #[doc(hidden)]
    pub fn supported(declared: fn() -> Self, name: &str, graph: u32) -> std::result::Result<Vec<u32>, String> {
        let nodes = Self::with_resident(declared, |it| (it.find_partitioner(name)?.supported)(Graph::enter(graph)))?;
        Ok(nodes.into_iter().map(|node| node.0).collect())
    }

    #[doc(hidden)]
    pub fn accept(
        declared: fn() -> Self,
        name: &str,
        nodes: Vec<u32>,
        ports: [Vec<u32>; 2],
    ) -> std::result::Result<bool, String> {
        let [inputs, outputs] = ports.map(|values| values.into_iter().map(Value).collect());
        let group = Group { nodes: nodes.into_iter().map(Node).collect(), inputs, outputs };
        Self::with_resident(declared, |plugin| (plugin.find_partitioner(name)?.accept)(&group))
    }

    fn find_operator(&self, name: &str) -> Result<&Operator> {
        Ok(self.operators.iter().find(|it| it.name == name).ok_or("there is no such operator")?)
    }

    fn find_partitioner(&self, name: &str) -> Result<&Partitioner> {
        Ok(self.partitioners.iter().find(|it| it.name == name).ok_or("there is no such partitioner")?)
    }

    /// Declares the plugin once for an instance that gets many calls, so its closures can keep state between them.
    fn with_resident<T>(
        declared: fn() -> Self,
        work: impl FnOnce(&Self) -> Result<T>,
    ) -> std::result::Result<T, String> {
        thread_local!(static PLUGIN: std::cell::OnceCell<Plugin> = const { std::cell::OnceCell::new() });
        let declare = || {
            report_panics();
            declared()
        };
        PLUGIN.with(|plugin| work(plugin.get_or_init(declare))).map_err(|error| error.to_string())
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
