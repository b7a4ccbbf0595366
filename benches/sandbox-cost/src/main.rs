//! What the sandbox costs: `neighbor` as a plugin, beside the same source compiled natively against the same host.
//!
//! `cargo run --release -p tensorcell-sandbox-cost -- FOLDER`, with `indptr.npy`, `indices.npy` and `seeds.npy` there.

#![forbid(unsafe_code)]

#[path = "../../../std-plugins/samplers/src/distinct/mod.rs"]
mod distinct;
#[allow(dead_code, reason = "walks use the rest")]
#[path = "../../../std-plugins/samplers/src/vector.rs"]
mod vector;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context as _, Result, anyhow, ensure};
use tensorcell_formats::numpy::read_npy;
use tensorcell_ir::Tensor;
use tensorcell_sampling::{CallError, Context, Edges, Fanout, FrontierKind, Graph, Request, Sample, Sampler, Settings};
use tensorcell_sandbox::{Cancel, Meter};
use tensorcell_sdk::sampling::{PAGE, Rng};

const SEEDS_PER_ROUND: usize = 32 << 10;
const ROUNDS: usize = 7;

fn main() -> Result<()> {
    let folder = PathBuf::from(std::env::args_os().nth(1).context("usage: tensorcell-sandbox-cost FOLDER")?);
    // Copied, so that the arrays lie in ordinary memory as a caller's do.
    let read = |name: &str| anyhow::Ok(read_npy(&folder.join(name))?.to_i64s().context("the ids must be integers")?);
    let offsets = Tensor::vector(read("indptr.npy")?);
    let neighbors = Tensor::vector(read("indices.npy")?);
    let seeds = read("seeds.npy")?;
    let cancel = Cancel::default();
    let edges = Edges::from_csc(&offsets, &neighbors, None, offsets.len().saturating_sub(1), Vec::new(), &cancel)?;
    let mut settings = Settings::default();
    settings.fanout = Some(Fanout::Each(vec![15, 10, 5]));
    let graph = Graph::plain(edges, Vec::new(), None)?;
    let sampler = Sampler::new(&graph, &tensorcell_sampling::standard_plugin()?, "neighbor", settings)?;

    let sandboxed = |request: &Request| Ok(sampler.sample(request, &cancel)?);
    let native = |request: &Request| {
        let sample = sampler.sample_natively(request, |host, meter| uniform(host, meter, Rng::new(request.seed)));
        sample.map_err(|stop| anyhow!("{stop:?}"))
    };
    println!("| Batch | Native, M edges/s | Sandboxed | Extra time |\n|---|---|---|---|");
    for size in [64, 1024, 8192] {
        let batches = seeds[..seeds.len().min(SEEDS_PER_ROUND)].chunks(size).zip(0..);
        let requests = Vec::from_iter(batches.map(|(nodes, seed)| Request::new(Tensor::vector(nodes.to_vec()), seed)));
        let first = requests.first().context("there are no seeds")?;
        ensure!(sandboxed(first)? == native(first)?, "the two builds drew different batches");
        let mut outside = 0.0;
        let mut inside = 0.0;
        for _ in 0..ROUNDS {
            outside = rate(&requests, native)?.max(outside);
            inside = rate(&requests, sandboxed)?.max(inside);
        }
        println!("| {size} | {outside:.1} | {inside:.1} | {:.0}% |", 100.0 * (outside / inside - 1.0));
    }
    Ok(())
}

/// The plugin's loop, with direct calls in place of its imports.
fn uniform(host: &mut Context, meter: &mut Meter, mut rng: Rng) -> Result<(), CallError> {
    let mut distinct = distinct::Distinct::new();
    let mut room = Vec::new();
    while let Some(hop) = host.next_hop(meter)? {
        let fanout = hop.fanout.expect("every hop was given a count");
        let entries = 2 * PAGE / fanout as usize;
        for first in (0..hop.size).step_by(entries) {
            let mut counts = host.degrees(meter, FrontierKind::Hop, first, entries as u32)?;
            let positions = distinct.choose(&mut rng, fanout, &mut counts, &mut room);
            host.pick(meter, &counts, positions)?;
        }
    }
    Ok(())
}

/// Millions of edges per second.
fn rate(requests: &[Request], draw: impl Fn(&Request) -> Result<Sample>) -> Result<f64> {
    let start = Instant::now();
    let mut edges = 0;
    for request in requests {
        if let Sample::Batch(batch) = draw(request)? {
            edges += batch.edges[0].ids.len();
        }
    }
    Ok(edges as f64 / start.elapsed().as_secs_f64() / 1e6)
}
