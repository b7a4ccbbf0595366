//! Plugins' operators, as entries of a registry whose rules and kernels run in the sandbox.

mod fallback;
mod guest;
mod operands;
mod records;
mod saving;

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use tensorcell_ir::{Assumptions, Module, Op};
use tensorcell_ops::Registry;
use tensorcell_plugin::{OperatorInfo, Plugin};

pub(crate) use self::guest::OperatorCalls;
use self::guest::{PluginOperator, PluginState};
use crate::Error;
use crate::rules::Rules;

/// The operators that some plugins offer, none of them twice.
#[derive(Clone, Debug, Default)]
pub struct Operators {
    plugins: Vec<Plugin>,
    /// The operators whose fallbacks are left out.
    skipped: Vec<Op>,
}

/// A registry to make a session with. While it lives, a plugin that has failed is not called again, since
/// inference goes on past a node that fails. The session's runs are each free to call it.
pub struct SessionRegistry {
    registry: Cow<'static, Registry>,
    _calls: Arc<OperatorCalls>,
}

impl Deref for SessionRegistry {
    type Target = Registry;
    fn deref(&self) -> &Registry {
        &self.registry
    }
}

impl Operators {
    /// Refuses an operator that is built in, or that two of the plugins offer.
    pub fn new(plugins: &[Plugin]) -> Result<Self, Error> {
        let mut distinct = Vec::<Plugin>::new();
        let mut owners = HashMap::default();
        for plugin in plugins.iter().filter(|plugin| !plugin.manifest().operators.is_empty()) {
            if distinct.iter().any(|other| other.sha256() == plugin.sha256()) {
                continue;
            }
            owners.extend(
                Registry::standard().operators().filter(|_| distinct.is_empty()).map(|it| (it.op.clone(), None)),
            );
            for info in &plugin.manifest().operators {
                if let Some(owner) = owners.insert(Op::new(&info.domain, &info.name), Some(plugin.label())) {
                    let owner = owner.map_or("Tensorcell itself".into(), |label| format!("plugin {label}"));
                    return Err(Error::OperatorTaken {
                        operator: info.full_name(),
                        plugin: plugin.label().into(),
                        owner,
                    });
                }
            }
            distinct.push(plugin.clone());
        }
        Ok(Self { plugins: distinct, skipped: Vec::new() })
    }

    fn offered(&self) -> impl Iterator<Item = (&Plugin, &OperatorInfo, Op)> {
        self.plugins.iter().flat_map(|plugin| {
            plugin.manifest().operators.iter().map(move |info| (plugin, info, Op::new(&info.domain, &info.name)))
        })
    }

    fn with_fallbacks(&self) -> impl Iterator<Item = (&Plugin, &OperatorInfo, Op)> {
        self.offered().filter(|(_, info, op)| info.fallback && !self.skipped.contains(op))
    }

    /// Leaves out the fallback of the operator with this name. Returns whether there is such an operator.
    pub(crate) fn skip_fallback(&mut self, name: &str) -> bool {
        let op = Op::from(name);
        let is_offered = self.offered().any(|(.., own)| own == op);
        self.skipped.extend(is_offered.then_some(op));
        is_offered
    }

    /// The standard operators and these, with an instance of each plugin that is this registry's alone. An operator
    /// that `module` defines by a function keeps that meaning, unless the function is its fallback.
    pub fn registry(&self, module: &Module) -> Cow<'static, Registry> {
        self.recording_calls(module, &Weak::new())
    }

    /// Like [`registry`](Self::registry), for making a session.
    pub fn for_session(&self, module: &Module) -> SessionRegistry {
        let calls = Arc::default();
        SessionRegistry { registry: self.recording_calls(module, &Arc::downgrade(&calls)), _calls: calls }
    }

    /// Infers the types in `module` that hold in any runtime, unless a plugin's rule crashes or hits a limit.
    pub fn infer(&self, module: &mut Module) -> Result<(), Error> {
        let rules = Rules::new(self, module);
        module.infer_assuming(Assumptions::AnyRuntime, &*rules);
        rules.check(module)
    }

    pub(crate) fn recording_calls(&self, module: &Module, calls: &Weak<OperatorCalls>) -> Cow<'static, Registry> {
        let mut registry = Cow::Borrowed(Registry::standard());
        if self.plugins.is_empty() {
            return registry;
        }
        let functions = module.function_table();
        let records = module.header.plugin_records();
        let mut fallbacks: HashMap<_, _> = records.map(|record| (record.operator, record.fallbacks)).collect();
        for plugin in &self.plugins {
            let shared = Arc::new(PluginState::new(plugin, calls.clone()));
            for info in &plugin.manifest().operators {
                let op = Op::new(&info.domain, &info.name);
                let mut names = fallbacks.remove(&op).unwrap_or_default();
                names.retain(|name| functions.contains_key(name));
                names.extend(Some(op).filter(|op| !functions.contains_key(op)));
                for name in names {
                    registry.to_mut().register(PluginOperator::operator(info, &name, shared.clone()));
                }
            }
        }
        registry
    }
}
