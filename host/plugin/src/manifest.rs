//! What a plugin says that it offers. Keys that this host does not know are ignored, so the format can grow.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use tensorcell_sandbox::{ErrorKind, OptionInfo, one_line};

const MAX_BYTES: usize = 1 << 20;
/// Each pass that runs has a budget of its own, so the lists that make passes run are bounded too.
const MAX_LISTED: usize = 1000;

/// A plugin's description of itself. All its text is safe to print.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Manifest {
    /// The plugin's name.
    pub name: String,
    /// The plugin's own version.
    pub version: String,
    /// One line for users.
    #[serde(default)]
    pub description: String,
    /// Its passes, in the order in which they run by default.
    #[serde(default)]
    pub passes: Vec<PassInfo>,
    /// Named arrangements of its passes.
    #[serde(default)]
    pub pipelines: Vec<PipelineInfo>,
    /// Its graph samplers.
    #[serde(default)]
    pub samplers: Vec<SamplerInfo>,
    /// Its operators.
    #[serde(default)]
    pub operators: Vec<OperatorInfo>,
    /// Its partitioners, in the order in which they run by default.
    #[serde(default)]
    pub partitioners: Vec<PartitionerInfo>,
}

/// One operator in a manifest.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct OperatorInfo {
    /// Its domain, such as `com.acme`.
    pub domain: String,
    /// Its name within the domain.
    pub name: String,
    /// One line for users.
    #[serde(default)]
    pub description: String,
    /// The first version of the domain that has it.
    #[serde(default = "one")]
    pub opset: u32,
    /// How many inputs a node must have.
    #[serde(default = "one")]
    pub inputs: u32,
    /// How many more it may have.
    #[serde(default)]
    pub optional_inputs: u32,
    /// How many outputs it may have.
    #[serde(default = "one")]
    pub outputs: u32,
    /// Whether equal inputs give equal results, with no other effect.
    #[serde(default)]
    pub pure: bool,
    /// Whether the plugin can rewrite a node of it with ONNX's operators.
    #[serde(default)]
    pub fallback: bool,
    /// The version of ONNX's domain that the fallback is written for. Without one, it suits any.
    #[serde(default)]
    pub fallback_opset: Option<u32>,
}

fn one() -> u32 {
    1
}

impl OperatorInfo {
    /// Domain and name, as in `com.acme.Gelu`.
    pub fn full_name(&self) -> String {
        format!("{}.{}", self.domain, self.name)
    }
}

/// One partitioner in a manifest.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct PartitionerInfo {
    /// The name that users select it by.
    pub name: String,
    /// One line for users.
    #[serde(default)]
    pub description: String,
    /// The domain of the functions that its groups become.
    #[serde(default)]
    pub domain: String,
    /// The options that it takes.
    #[serde(default)]
    pub options: Vec<OptionInfo>,
}

/// One pass in a manifest.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct PassInfo {
    /// The name that users select it by.
    pub name: String,
    /// One line for users.
    #[serde(default)]
    pub description: String,
    /// The options that it takes.
    #[serde(default)]
    pub options: Vec<OptionInfo>,
    /// It is skipped when none of these occurs; if there are none, it always runs.
    #[serde(default)]
    pub operators: Vec<String>,
    /// Whether the model may compute something else afterwards.
    #[serde(default)]
    pub changes_results: bool,
    /// The share of a tensor's largest element by which it may move results, if it approximates.
    #[serde(default)]
    pub tolerance: Option<f64>,
    /// Whether it is called for the bodies of the model's functions too.
    #[serde(default)]
    pub visits_functions: bool,
    /// The version of ONNX's default domain that it is written for. The model is converted to it first.
    #[serde(default)]
    pub opset: Option<i64>,
}

/// One pipeline in a manifest.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct PipelineInfo {
    /// The name that users select it by.
    pub name: String,
    /// One line for users.
    #[serde(default)]
    pub description: String,
    /// Lists of pass names. Each list repeats until it changes nothing, and then the next begins.
    pub stages: Vec<Vec<String>>,
}

/// One sampler in a manifest.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct SamplerInfo {
    /// The name that users select it by.
    pub name: String,
    /// One line for users.
    #[serde(default)]
    pub description: String,
    /// How it answers.
    pub kind: SamplerKind,
    /// The options that it takes.
    #[serde(default)]
    pub options: Vec<OptionInfo>,
    /// Whether it may be given a weight column.
    #[serde(default)]
    pub weighted: bool,
    /// Which nodes a hop expands, unless the caller says.
    #[serde(default)]
    pub frontier: Expansion,
    /// Whether the batch has every edge among its nodes, unless the caller says.
    #[serde(default)]
    pub induced: bool,
    /// Whether it must see every edge, and so takes neither excluded edges nor a time.
    #[serde(default)]
    pub whole_graph: bool,
    /// Whether each seed always gets a subgraph of its own, so that every entry belongs to one.
    #[serde(default)]
    pub disjoint: bool,
    /// Whether the edges between the seeds of a group are hidden from it, unless the caller says.
    #[serde(default)]
    pub exclude_links: bool,
    /// Whether it needs a fanout although it does not work hop by hop.
    #[serde(default)]
    pub takes_fanout: bool,
    /// Whether the seeds of its table or subgraph may be at either end of any edge type.
    #[serde(default)]
    pub any_seed_type: bool,
}

impl SamplerInfo {
    /// Whether the caller must give it a fanout. Otherwise the caller may not.
    pub fn needs_fanout(&self) -> bool {
        self.kind == SamplerKind::Neighbors || self.takes_fanout
    }
}

/// How a sampler answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SamplerKind {
    /// With positions in lists of neighbours, hop by hop.
    Neighbors,
    /// With a row of nodes for each seed.
    Table,
    /// With nodes, among which the host finds the edges.
    Subgraph,
}

/// Which nodes a hop expands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Expansion {
    /// Those that the hop before reached first.
    #[default]
    New,
    /// All that the batch has so far.
    All,
}

impl Manifest {
    pub(crate) fn parse(json: &str) -> Result<Self, ErrorKind> {
        if json.len() > MAX_BYTES {
            return Err(ErrorKind::Manifest(format!("it is longer than {MAX_BYTES} bytes")));
        }
        let parsed = serde_json::from_str(json).map_err(|error| error.to_string());
        parsed.and_then(Self::checked).map_err(|reason| ErrorKind::Manifest(one_line(&reason)))
    }

    fn checked(mut self) -> Result<Self, String> {
        check_name(&self.name, &mut HashSet::new())?;
        let listed = |pipeline: &PipelineInfo| pipeline.stages.iter().map(|stage| stage.len().max(1)).sum::<usize>();
        let longest = self.pipelines.iter().map(listed).fold(self.passes.len() + self.partitioners.len(), usize::max);
        if longest > MAX_LISTED {
            return Err(format!("it lists more than {MAX_LISTED} passes, in all or in one pipeline"));
        }
        self.version = one_line(&self.version);
        self.description = one_line(&self.description);
        let mut names = HashSet::new();
        for pass in &mut self.passes {
            check_name(&pass.name, &mut names)?;
            check_options(&mut pass.options)?;
            if let Some(tolerance) = pass.tolerance.filter(|&tolerance| tolerance <= 0. || tolerance >= 1.) {
                return Err(format!("the tolerance of pass `{}` must be between 0 and 1, not {tolerance}", pass.name));
            }
            if let Some(opset) = pass.opset.filter(|&opset| opset < 1) {
                return Err(format!("the opset of pass `{}` must be at least 1, not {opset}", pass.name));
            }
            pass.description = one_line(&pass.description);
            pass.operators.iter_mut().for_each(|operator| *operator = one_line(operator));
        }
        for partitioner in &mut self.partitioners {
            check_name(&partitioner.name, &mut names)?;
            check_options(&mut partitioner.options)?;
            partitioner.description = one_line(&partitioner.description);
            if partitioner.domain.is_empty() {
                partitioner.domain = format!("partition.{}", partitioner.name);
            } else {
                check_domain(&partitioner.domain, &partitioner.name)?;
            }
        }
        let passes = names.clone();
        for pipeline in &mut self.pipelines {
            check_name(&pipeline.name, &mut names)?;
            pipeline.description = one_line(&pipeline.description);
            if let Some(stray) = pipeline.stages.iter().flatten().find(|name| !passes.contains(*name)) {
                return Err(format!("pipeline `{}` names `{stray}`, which is not one of its passes", pipeline.name));
            }
        }
        for sampler in &mut self.samplers {
            check_name(&sampler.name, &mut names)?;
            check_options(&mut sampler.options)?;
            sampler.description = one_line(&sampler.description);
        }
        for operator in &mut self.operators {
            check_domain(&operator.domain, &operator.name)?;
            check_name(&operator.name, &mut HashSet::new())?;
            let name = operator.full_name();
            if operator.name.contains('.') || operator.outputs == 0 {
                return Err(format!("operator `{name}` needs a name without `.`, and at least one output"));
            }
            if !names.insert(name.clone()) {
                return Err(format!("the name `{name}` is declared twice"));
            }
            operator.description = one_line(&operator.description);
        }
        Ok(self)
    }
}

/// Whether the domain is ONNX's or ours. What a model means by such an operator is not for a plugin to say.
pub fn is_standard_domain(domain: &str) -> bool {
    ["", "ai.onnx", "ai.tensorcell"].iter().any(|root| format!("{domain}.").starts_with(&format!("{root}.")))
}

fn check_domain(domain: &str, owner: &str) -> Result<(), String> {
    if is_standard_domain(domain) {
        return Err(format!("`{owner}` cannot be in the standard domain `{domain}`; use your own, such as `com.acme`"));
    }
    check_name(domain, &mut HashSet::new())
}

fn check_options(options: &mut [OptionInfo]) -> Result<(), String> {
    if options.len() > MAX_LISTED {
        return Err(format!("it lists more than {MAX_LISTED} options together"));
    }
    let mut names = HashSet::new();
    for option in options {
        check_name(&option.name, &mut names)?;
        option.help = one_line(&option.help);
        if let Some(default) = &mut option.default {
            let mismatch = || format!("the default of option `{}` does not have type {}", option.name, option.ty);
            *default = option.ty.coerce(default).ok_or_else(mismatch)?;
        }
    }
    Ok(())
}

fn check_name(name: &str, taken: &mut HashSet<String>) -> Result<(), String> {
    if !(1..=64).contains(&name.len()) || !name.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.".contains(&c)) {
        return Err(format!("the name `{name}` is not 1 to 64 letters, digits, `-`, `_` or `.`"));
    }
    if taken.insert(name.to_owned()) { Ok(()) } else { Err(format!("the name `{name}` is declared twice")) }
}
