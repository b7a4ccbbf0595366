//! From the names that a user gave to the passes that will run.

use std::sync::Arc;

use tensorcell_ir::{Op, Tensor};
use tensorcell_plugin::{PipelineInfo, Plugin};
use tensorcell_sandbox::{Limits, OptionError, OptionInfo, Options, escape};

use crate::check::Checking;
use crate::{Error, Lowering, Operators, PassObserver, PassSpec, extra_plugin, standard_plugin};

/// Passes with their options, ready to [`run`](Self::run) on any number of models.
#[derive(Clone, Debug, Default)]
pub struct Schedule {
    pub(crate) steps: Vec<Step>,
    pub(crate) stages: Vec<Stage>,
    pub(crate) left_out: Vec<String>,
    pub(crate) checking: Checking,
    pub(crate) observer: PassObserver,
    pub(crate) open_ranks: bool,
    /// Those of the standard passes.
    pub(crate) limits: Limits,
}

/// One pass with its options.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub plugin: Plugin,
    pub name: String,
    pub operators: Vec<Op>,
    pub options: Arc<Options>,
    pub changes_results: bool,
    pub tolerance: Option<f64>,
    pub visits_functions: bool,
    /// The opset that it is written for.
    pub opset: Option<i64>,
    pub is_standard: bool,
    /// Set if it is the lowering, which declares that it changes results only because it completes the model's
    /// interface.
    pub lowering: Option<&'static Lowering>,
    /// Numbers what the user chose and it is part of: one pass, a pipeline or a whole plugin.
    pub selection: usize,
    /// If it is a partitioner, the domain of its functions.
    pub partition_domain: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Stage {
    /// Indices of steps.
    pub steps: Vec<usize>,
    /// The pipeline that it belongs to, if it repeats until nothing changes.
    pub pipeline: Option<String>,
    /// The plugin and the pipeline whose last stage it is.
    pub ends: Option<(String, String)>,
}

/// A pass or a partitioner of a manifest.
#[derive(Clone, Copy)]
struct Pass<'a> {
    name: &'a String,
    options: &'a [OptionInfo],
    operators: &'a [String],
    changes_results: bool,
    tolerance: Option<f64>,
    visits_functions: bool,
    opset: Option<i64>,
    partition_domain: Option<&'a String>,
}

/// A plugin's passes, then its partitioners.
fn passes_of(plugin: &Plugin) -> impl Iterator<Item = Pass<'_>> {
    let passes = plugin.manifest().passes.iter().map(|it| Pass {
        name: &it.name,
        options: &it.options,
        operators: &it.operators,
        // An approximation is checked, whatever else it declares.
        changes_results: it.changes_results && it.tolerance.is_none(),
        tolerance: it.tolerance,
        visits_functions: it.visits_functions,
        opset: it.opset,
        partition_domain: None,
    });
    passes.chain(plugin.manifest().partitioners.iter().map(|it| Pass {
        name: &it.name,
        options: &it.options,
        operators: &[],
        changes_results: false,
        tolerance: None,
        visits_functions: false,
        opset: None,
        partition_domain: Some(&it.domain),
    }))
}

#[derive(Clone, Copy)]
enum Offer<'a> {
    Pass(Pass<'a>),
    Pipeline(&'a PipelineInfo),
}

/// The plugins whose names are in scope.
struct Catalogue {
    plugins: Vec<Plugin>,
    /// Those from this index on are built in.
    first_standard: usize,
}

impl Schedule {
    /// Resolves `passes` among the standard ones and those of `plugins`, leaving out whatever is named in `skip`.
    ///
    /// With no `passes`, it takes every pass of `plugins` that keeps results and every partitioner, in their declared
    /// order, or the `standard` pipeline if they have neither. All passes know the operators of `plugins`. `limits`
    /// apply to the standard passes; other plugins run under those that they were loaded with.
    pub fn new(
        plugins: &[Plugin],
        passes: &[PassSpec],
        skip: &[String],
        limits: Limits,
        lowering: Option<&'static Lowering>,
    ) -> Result<Self, Error> {
        let mut in_scope = plugins.to_vec();
        if let Some(lowering) = lowering
            && passes.iter().any(|spec| spec.name.rsplit('/').next() == Some(lowering.pass))
        {
            in_scope.push((lowering.plugin)()?.with_limits(limits));
        }
        let mut operators = Operators::new(plugins)?;
        let skip = Vec::from_iter(skip.iter().filter(|name| !operators.skip_fallback(name)));
        let names = passes.iter().map(|spec| &spec.name).chain(skip.iter().copied());
        let catalogue = Catalogue::new(&in_scope, names, limits)?;
        let skipped = skip.into_iter().map(|name| Ok(catalogue.find(name)?.1)).collect::<Result<_, Error>>()?;
        let mut builder = Builder { schedule: Self::default(), catalogue: &catalogue, skipped, selection: 0 };
        builder.schedule.limits = limits;
        builder.schedule.checking.lowering = lowering;
        builder.schedule.checking.operators = operators;
        match passes {
            [] if !Self::has_passes(plugins) => builder.select(&PassSpec::new("standard"))?,
            [] => {
                let given = |plugin: &&Plugin| plugins.iter().any(|own| own.sha256() == plugin.sha256());
                for plugin in catalogue.plugins.iter().filter(given) {
                    builder.selection += 1;
                    passes_of(plugin).try_for_each(|pass| builder.add_pass(plugin, pass, None))?;
                }
            }
            _ => passes.iter().try_for_each(|spec| builder.select(spec))?,
        }
        Ok(builder.schedule)
    }

    /// Whether any of these plugins has a pass or a partitioner.
    pub fn has_passes(plugins: &[Plugin]) -> bool {
        plugins.iter().flat_map(passes_of).next().is_some()
    }

    /// Extends the numeric check to the standard passes. It runs on `inputs`, or on samples if there are none.
    pub fn checked(mut self, inputs: &[(String, Tensor)]) -> Self {
        let inputs = inputs.iter().map(|(name, tensor)| (name.into(), tensor.clone())).collect();
        self.checking = Checking { standard: true, inputs, ..self.checking };
        self
    }

    /// Says whether to keep a change that the numeric check cannot cover. By default it is an error.
    pub fn allowing_unchecked(mut self, allows: bool) -> Self {
        self.checking.allows_unchecked = allows;
        self
    }

    /// Shows the model between passes. The names are among the standard ones and those of `plugins`.
    pub fn with_observer(self, plugins: &[Plugin], observer: &PassObserver) -> Result<Self, Error> {
        for name in &observer.names {
            Catalogue::new(plugins, [name], Limits::default())?.find(name)?;
        }
        Ok(Self { observer: observer.clone(), ..self })
    }
}

struct Builder<'a> {
    schedule: Schedule,
    catalogue: &'a Catalogue,
    skipped: Vec<Offer<'a>>,
    selection: usize,
}

impl Builder<'_> {
    fn select(&mut self, spec: &PassSpec) -> Result<(), Error> {
        self.selection += 1;
        match self.catalogue.find(&spec.name)? {
            (plugin, Offer::Pass(pass)) => self.add_pass(plugin, pass, Some(&spec.options)),
            (plugin, Offer::Pipeline(pipeline)) => {
                Options::parse(&[], &spec.options).map_err(bad_options(&pipeline.name))?;
                self.add_pipeline(plugin, pipeline)
            }
        }
    }

    fn add_pass(&mut self, plugin: &Plugin, pass: Pass<'_>, named: Option<&[(String, String)]>) -> Result<(), Error> {
        let steps = Vec::from_iter(self.add_step(plugin, pass, named)?);
        self.schedule.stages.push(Stage { steps, pipeline: None, ends: None });
        Ok(())
    }

    fn add_pipeline(&mut self, plugin: &Plugin, pipeline: &PipelineInfo) -> Result<(), Error> {
        if self.skipped.iter().any(|&skipped| matches!(skipped, Offer::Pipeline(it) if std::ptr::eq(it, pipeline))) {
            return Ok(());
        }
        let passes: foldhash::HashMap<_, _> = passes_of(plugin).map(|pass| (pass.name, pass)).collect();
        // A pass that is in several stages is one step, with one entry in the report.
        let mut added = foldhash::HashMap::default();
        for stage in &pipeline.stages {
            let mut steps = Vec::new();
            for name in stage {
                if !added.contains_key(name) {
                    added.insert(name, self.add_step(plugin, passes[name], None)?);
                }
                steps.extend(added[name]);
            }
            self.schedule.stages.push(Stage { steps, pipeline: Some(pipeline.name.clone()), ends: None });
        }
        if let Some(last) = self.schedule.stages.last_mut().filter(|_| !pipeline.stages.is_empty()) {
            last.ends = Some((plugin.manifest().name.clone(), pipeline.name.clone()));
        }
        Ok(())
    }

    /// `named` holds the options of a pass that the user named.
    fn add_step(
        &mut self,
        plugin: &Plugin,
        pass: Pass<'_>,
        named: Option<&[(String, String)]>,
    ) -> Result<Option<usize>, Error> {
        if self.skipped.iter().any(|&skipped| matches!(skipped, Offer::Pass(it) if std::ptr::eq(it.name, pass.name))) {
            return Ok(None);
        }
        if (pass.changes_results || pass.tolerance.is_some()) && named.is_none() {
            self.schedule.left_out.push(pass.name.clone());
            return Ok(None);
        }
        let options = Options::parse(pass.options, named.unwrap_or_default()).map_err(bad_options(pass.name))?;
        let lowering = match self.schedule.checking.lowering {
            Some(lowering) if pass.name == lowering.pass && (lowering.plugin)()?.sha256() == plugin.sha256() => {
                Some(lowering)
            }
            _ => None,
        };
        self.schedule.steps.push(Step {
            plugin: plugin.clone(),
            name: pass.name.clone(),
            operators: pass.operators.iter().map(|operator| operator.as_str().into()).collect(),
            options: Arc::new(options),
            changes_results: pass.changes_results,
            tolerance: pass.tolerance,
            visits_functions: pass.visits_functions,
            opset: pass.opset,
            selection: self.selection,
            partition_domain: pass.partition_domain.cloned(),
            is_standard: self.catalogue.is_standard(plugin) || lowering.is_some(),
            lowering,
        });
        Ok(Some(self.schedule.steps.len() - 1))
    }
}

fn bad_options(pass: &str) -> impl FnOnce(OptionError) -> Error {
    move |error| Error::Options { pass: pass.to_owned(), error }
}

/// Each of `plugins` once, and then `standard`. It refuses two that differ and give themselves one name.
pub fn distinct_plugins(plugins: &[Plugin], standard: Plugin) -> Result<Vec<Plugin>, Error> {
    let mut distinct = vec![standard];
    for plugin in plugins {
        let name = &plugin.manifest().name;
        match distinct.iter().find(|other| other.manifest().name == *name) {
            None => distinct.push(plugin.clone()),
            Some(other) if other.sha256() == plugin.sha256() => {}
            Some(other) => {
                let first = other.label().to_owned();
                let second = plugin.label().to_owned();
                return Err(Error::DuplicatePlugin { name: name.clone(), first, second });
            }
        }
    }
    distinct.rotate_left(1);
    Ok(distinct)
}

impl Catalogue {
    /// Adds the standard plugin, and the extra one if one of `names` is not found otherwise.
    fn new<'a>(plugins: &[Plugin], names: impl IntoIterator<Item = &'a String>, limits: Limits) -> Result<Self, Error> {
        let plugins = distinct_plugins(plugins, standard_plugin()?.with_limits(limits))?;
        let mut catalogue = Self { first_standard: plugins.len() - 1, plugins };
        if names.into_iter().any(|name| matches!(catalogue.find(name), Err(Error::UnknownPass { .. }))) {
            catalogue.plugins.push(extra_plugin()?.with_limits(limits));
        }
        Ok(catalogue)
    }

    fn is_standard(&self, plugin: &Plugin) -> bool {
        self.plugins[self.first_standard..].iter().any(|standard| standard.sha256() == plugin.sha256())
    }

    fn offers(&self) -> impl Iterator<Item = (&Plugin, &String, Offer<'_>)> {
        self.plugins.iter().flat_map(|plugin| {
            let manifest = plugin.manifest();
            let pipelines = manifest.pipelines.iter().map(move |it| (plugin, &it.name, Offer::Pipeline(it)));
            pipelines.chain(passes_of(plugin).map(move |it| (plugin, it.name, Offer::Pass(it))))
        })
    }

    fn find(&self, name: &str) -> Result<(&Plugin, Offer<'_>), Error> {
        let (owner, bare) = name.split_once('/').map_or((None, name), |(owner, bare)| (Some(owner), bare));
        let owned = |plugin: &Plugin| owner.is_none_or(|owner| plugin.manifest().name == owner);
        let found: Vec<_> = self.offers().filter(|(plugin, own, _)| *own == bare && owned(plugin)).collect();
        match found[..] {
            [(plugin, _, offer)] => Ok((plugin, offer)),
            [] => {
                let known = self.offers().map(|(_, name, _)| name.clone()).collect();
                Err(Error::UnknownPass { name: escape(name), known })
            }
            _ => {
                let choices = found.iter().map(|(plugin, ..)| format!("{}/{bare}", plugin.manifest().name)).collect();
                Err(Error::AmbiguousPass { name: escape(name), choices })
            }
        }
    }
}
