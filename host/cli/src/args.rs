//! The commands and their flags. The doc comments here are the `--help` text.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{BoolishValueParser, OsStringValueParser, PossibleValuesParser as Choices, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use tensorcell::sampling::IndexSpec;
use tensorcell::{Grants, Limits, LoadOptions, PassSpec};
use tensorcell_authoring::{Kind, Language};

use crate::loading::PluginFile;
use crate::printing::PrintedGraphs;
use crate::values;

/// Rewrite ONNX and MXNet models and sample graphs with sandboxed WebAssembly plugins, and run models on native kernels.
#[derive(Parser)]
#[command(name = "tensorcell", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print the report, or the error, as one JSON object
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Rewrite a model with passes, and save the result
    #[command(after_help = "With no --pipeline, --plugin or --pass, the `standard` pipeline runs. \
        `tensorcell inspect` lists the built-in passes.")]
    Optimize(Optimize),
    /// Run passes for their reports, and save nothing
    #[command(after_help = "With no other choice of passes, `count-costs` reports each node's parameters, FLOPs and \
        activation memory.")]
    Analyze(Analyze),
    /// Run a model on inputs from NumPy files
    Run(Run),
    /// Draw a batch, walks or negatives from a graph
    #[command(after_help = "Beside its own options, a sampler takes weight=COLUMN, time=COLUMN, columns=A,B, \
        direction=in|out, frontier=new|all, disjoint=true, induced=true and edge_types=A,B. \
        `tensorcell inspect` lists the built-in samplers.")]
    Sample(Sample),
    /// Save the edges of one or many files as a .tcgraph file, which opens at once
    Convert(Convert),
    /// Describe a model, a graph, a plugin or a pipeline file
    Inspect(Inspect),
    /// Show how two models differ
    Diff(Diff),
    /// Start a plugin: a small project that works and has tests
    New(New),
    /// Build a project into a .wasm plugin
    Build(Build),
    /// Build a project, and run its cases and the checks that every plugin gets
    Test(Test),
    /// Print the script that makes a shell complete commands, flags and paths
    #[command(after_help = "In bash: source <(tensorcell completions bash)")]
    Completions {
        /// The shell that is to load it
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

impl Command {
    /// The model that it runs passes on, and the flags that choose them.
    pub fn model_and_passes(&self) -> Option<(&ModelFiles, &PassFlags)> {
        match self {
            Self::Optimize(Optimize { model, passes, .. })
            | Self::Analyze(Analyze { model, passes, .. })
            | Self::Run(Run { model, passes, .. }) => Some((model, passes)),
            _ => None,
        }
    }
}

#[derive(Args)]
pub struct New {
    /// The folder to make. It may exist, but no file in it is overwritten
    pub dir: PathBuf,
    /// What the plugin offers
    #[arg(long, value_parser = Choices::new(Kind::ALL.map(Kind::name))
        .try_map(|name| Kind::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(&name)).ok_or("unknown")))]
    #[arg(ignore_case = true)]
    pub kind: Kind,
    /// What it is written in
    #[arg(long, value_parser = values::language())]
    #[arg(ignore_case = true)]
    pub lang: &'static Language,
}

#[derive(Args)]
pub struct Build {
    /// The project's folder, or a .py file
    #[arg(default_value = ".")]
    pub dir: PathBuf,
    /// Where to write the plugin [default: DIR/NAME.wasm]
    #[arg(short, long, value_name = "FILE.wasm")]
    pub output: Option<PathBuf>,
    /// Keep line tables, so that a backtrace names source lines
    #[arg(long)]
    pub debug: bool,
}

#[derive(Args)]
pub struct Test {
    /// The project's folder, or a .py file
    #[arg(default_value = ".")]
    pub dir: PathBuf,
    /// Make the cases that differ expect what the plugin gives now
    #[arg(long)]
    pub bless: bool,
    #[command(flatten)]
    pub sandbox: SandboxFlags,
}

#[derive(Args)]
pub struct ModelFiles {
    /// An ONNX model, an MXNet NAME-symbol.json, or a model in the text form (.tcg)
    pub model: PathBuf,
    /// An MXNet model's parameters [default: the latest NAME-EPOCH.params beside it]
    #[arg(long, value_name = "FILE.params")]
    pub params: Option<PathBuf>,
}

#[derive(Args)]
pub struct Optimize {
    #[command(flatten)]
    pub model: ModelFiles,
    /// Where to save: .onnx, .tcg or -symbol.json. It may be MODEL itself
    #[arg(short, long, value_name = "OUT")]
    pub output: PathBuf,
    /// Fix or change the shape of an input. A name, as in Nx3x224x224, makes a size dynamic
    #[arg(long, value_name = "NAME=1x3x224x224")]
    pub shape: Vec<tensorcell::InputShape>,
    /// Write the weights to OUT.data, beside the model
    #[arg(long)]
    pub external_data: bool,
    /// Run the model before and after the standard passes too, and refuse a result that differs
    #[arg(long)]
    pub check: bool,
    /// Check and measure on these inputs, in place of made-up samples. It implies --check
    #[arg(long, value_name = "FILE.npz")]
    pub inputs: Option<PathBuf>,
    #[command(flatten)]
    pub passes: PassFlags,
}

#[derive(Args)]
pub struct Analyze {
    #[command(flatten)]
    pub model: ModelFiles,
    /// Set the shape of an input. Any size that stays dynamic counts as 1
    #[arg(long, value_name = "NAME=1x3x224x224")]
    pub shape: Vec<tensorcell::InputShape>,
    /// Measure value ranges and check passes on these inputs, in place of made-up samples
    #[arg(long, value_name = "FILE.npz")]
    pub inputs: Option<PathBuf>,
    #[command(flatten)]
    pub passes: PassFlags,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub model: ModelFiles,
    /// Inputs by name, as `numpy.savez` writes them
    #[arg(long, value_name = "FILE.npz")]
    pub inputs: Option<PathBuf>,
    /// One input; it overrides the same name in --inputs
    #[arg(long, value_name = "NAME=FILE.npy", value_parser = clap::builder::OsStringValueParser::new().try_map(values::named_path))]
    pub input: Vec<(String, PathBuf)>,
    /// Where to save the outputs
    #[arg(short, long, value_name = "OUT.npz")]
    pub output: Option<PathBuf>,
    /// How many threads compute [default: one per physical core]
    #[arg(long, value_name = "N", value_parser = values::at_least_one)]
    pub threads: Option<NonZeroUsize>,
    /// Multiply in f32, or in bf16, which is faster on CPUs that have it and keeps two to three digits
    #[arg(long, default_value = "f32", value_name = "f32|bf16")]
    pub precision: tensorcell::Precision,
    /// Report the time per operator
    #[arg(long)]
    pub profile: bool,
    /// Run N more times, and report the fastest and the median
    #[arg(long, value_name = "N", value_parser = values::at_least_one)]
    pub repeat: Option<NonZeroUsize>,
    #[command(flatten)]
    pub passes: PassFlags,
}

#[derive(Args)]
pub struct Sample {
    /// An edge list in text or Parquet, a Matrix Market file, a .npz, a .npy, a .tcgraph, or a folder of parts
    pub graph: PathBuf,
    /// The nodes to start from, and perhaps their times: text, .npy or .npz
    #[arg(long, value_name = "FILE", required_unless_present = "pairs")]
    pub seeds: Option<PathBuf>,
    /// In place of --seeds, an edge list of node pairs that each get one subgraph, and perhaps their times
    #[arg(long, value_name = "FILE", conflicts_with = "seeds")]
    pub pairs: Option<PathBuf>,
    /// Where to save the sample
    #[arg(short, long, value_name = "OUT.npz")]
    pub output: PathBuf,
    /// The sampler and its options [default: neighbor, or the one that --plugin offers]
    #[arg(long, value_name = "NAME[:KEY=VALUE,...]", value_parser = values::sampler)]
    pub sampler: Option<PassSpec>,
    /// Neighbours at each hop, from the seeds outward; -1 is all. Repeat it as TYPE=15,10 for each edge type
    #[arg(long, value_name = "15,10,5", allow_hyphen_values = true, value_parser = values::fanout)]
    pub fanout: Vec<(Option<String>, Vec<i64>)>,
    /// The seed of all randomness
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// The seeds' node type, if the graph has several
    #[arg(long, value_name = "TYPE")]
    pub seed_type: Option<String>,
    /// Load a .wasm or .py plugin
    #[arg(long, value_name = "FILE[@sha256:HEX]", value_hint = clap::ValueHint::FilePath)]
    pub plugin: Vec<PluginFile>,
    #[command(flatten)]
    pub read: ReadFlags,
    #[command(flatten)]
    pub sandbox: SandboxFlags,
}

#[derive(Args)]
pub struct Convert {
    /// Edge lists in text or Parquet, Matrix Market files, .npz, .npy or .tcgraph files, or folders of them
    #[arg(required = true, value_name = "FILE")]
    pub inputs: Vec<PathBuf>,
    /// Where to save the graph. Temporary files go into the same folder
    #[arg(short, long, value_name = "OUT.tcgraph")]
    pub output: PathBuf,
    /// A node column, such as features, whose row i belongs to the node with id i
    #[arg(long, value_name = "NAME=FILE.npy", value_parser = OsStringValueParser::new().try_map(values::named_array))]
    pub node_data: Vec<(String, PathBuf)>,
    /// The memory for sorting and for numbering the nodes, such as 512M [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    pub max_memory: Option<u64>,
    /// An index to store: out, weight=COLUMN, time=COLUMN or edge-ids, or those of one sampler joined by commas
    #[arg(long, value_name = "INDEX")]
    pub index: Vec<IndexSpec>,
    #[command(flatten)]
    pub read: ReadFlags,
}

#[derive(Args)]
#[command(next_help_heading = "For an edge list that is ambiguous")]
pub struct ReadFlags {
    /// What its ids are
    #[arg(long, value_name = "KIND")]
    pub ids: Option<Ids>,
    /// Whether its first row names the columns
    #[arg(long, value_name = "BOOL", value_parser = BoolishValueParser::new())]
    pub header: Option<bool>,
    /// The column at which edges start
    #[arg(long, value_name = "COLUMN", requires = "target")]
    pub source: Option<String>,
    /// The column at which edges end
    #[arg(long, value_name = "COLUMN", requires = "source")]
    pub target: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Ids {
    Numbers,
    Labels,
    Text,
}

#[derive(Args)]
pub struct Inspect {
    /// A model, a graph, a plugin or a pipeline file [default: the built-in passes and samplers]
    pub file: Option<PathBuf>,
    /// Print the model in the text form, with large weights left out
    #[arg(long, requires = "file")]
    pub text: bool,
    /// An MXNet model's parameters [default: the latest NAME-EPOCH.params beside it]
    #[arg(long, value_name = "FILE.params", requires = "file")]
    pub params: Option<PathBuf>,
    #[command(flatten)]
    pub read: ReadFlags,
}

#[derive(Args)]
pub struct Diff {
    /// The first model
    #[arg(value_name = "A")]
    pub before: PathBuf,
    /// The second model
    #[arg(value_name = "B")]
    pub after: PathBuf,
    /// Also write a self-contained page that draws the changed regions side by side
    #[arg(long, value_name = "FILE.html")]
    pub html: Option<PathBuf>,
    /// The parameters of A, if it is an MXNet model. Repeat it for those of B
    #[arg(long, value_name = "FILE.params")]
    pub params: Vec<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Passes")]
pub struct PassFlags {
    /// Load the pinned plugins of a pipeline file, and run its passes before any others
    #[arg(long, value_name = "FILE.toml")]
    pub pipeline: Option<PathBuf>,
    /// Load a .wasm or .py plugin. Without --pass, its passes run, except those that change results
    #[arg(long, value_name = "FILE[@sha256:HEX]", value_hint = clap::ValueHint::FilePath)]
    pub plugin: Vec<PluginFile>,
    /// Run a pass or a pipeline, in the order given
    #[arg(long, value_name = "NAME[:KEY=VALUE,...]")]
    pub pass: Vec<PassSpec>,
    /// Leave a pass or a pipeline out
    #[arg(long, value_name = "NAME")]
    pub skip: Vec<String>,
    /// Keep changes that the numeric check cannot cover, such as a vendor's operator that a pass writes
    #[arg(long)]
    pub allow_unchecked: bool,
    /// Show the graph after a pass or a pipeline
    #[arg(long, value_name = "PASS")]
    pub print_after: Vec<String>,
    #[arg(skip)]
    pub printed: PrintedGraphs,
    #[command(flatten)]
    pub sandbox: SandboxFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Limits and grants, for each call into a plugin (default limits grow with the input)")]
pub struct SandboxFlags {
    /// Units of work, about one per instruction, such as 5e9
    #[arg(long, value_name = "N", value_parser = values::count)]
    pub fuel: Option<u64>,
    /// Memory, such as 512M or 2GiB
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    pub max_memory: Option<u64>,
    /// Wall-clock time, such as 500ms, 10s or 2m
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    pub timeout: Option<Duration>,
    /// Let plugins read files in this folder
    #[arg(long, value_name = "DIR")]
    pub allow_read: Option<PathBuf>,
    /// Let plugins write files in this folder
    #[arg(long, value_name = "DIR")]
    pub allow_write: Option<PathBuf>,
}

impl SandboxFlags {
    pub fn load_options(&self) -> LoadOptions {
        let limits = Limits { fuel: self.fuel, memory: self.max_memory, timeout: self.timeout };
        let grants = Grants { read: self.allow_read.clone(), write: self.allow_write.clone() };
        LoadOptions { limits, grants, ..LoadOptions::default() }
    }
}
