//! Runs a model that `tensorcell optimize --pass cpu` has saved, and tells the fastest of its runs.
//!
//! The inputs come in the model's order, and the outputs go to `output-0.npy` and so on.

#![forbid(unsafe_code)]

use std::error::Error;
use std::num::NonZero;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use tensorcell::{Model, Session, numpy};

const USAGE: &str = "usage: tensorcell-runtime-only MODEL.onnx RUNS INPUT.npy...";

fn main() -> ExitCode {
    let Err(error) = run(&Vec::from_iter(std::env::args().skip(1))) else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn run(arguments: &[String]) -> Result<(), Box<dyn Error>> {
    let [model, runs, files @ ..] = arguments else { return Err(USAGE.into()) };
    let runs: NonZero<u32> = runs.parse().map_err(|_| USAGE)?;
    let session = Session::new(Model::load(model)?)?;
    let mut inputs = Vec::new();
    for (index, file) in files.iter().enumerate() {
        let port = session.inputs().get(index).ok_or("there are more files than the model has inputs")?;
        inputs.push((&port.name, numpy::read_npy(file.as_ref())?));
    }

    let mut results = Vec::new();
    let mut fastest = Duration::MAX;
    for _ in 0..runs.get() {
        // The next run reuses the memory of results that have been dropped.
        results.clear();
        let start = Instant::now();
        results = session.run(&inputs)?;
        fastest = fastest.min(start.elapsed());
    }

    for (index, result) in results.iter().enumerate() {
        numpy::write_npy(format!("output-{index}.npy").as_ref(), result)?;
    }
    println!("{:.6} s", fastest.as_secs_f64());
    Ok(())
}
