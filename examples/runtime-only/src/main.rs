//! Runs a model that `tensorcell optimize --pass cpu` has saved, and tells the fastest of its runs.

#![forbid(unsafe_code)]

use std::error::Error;
use std::num::NonZero;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use tensorcell::{Model, Session, numpy};

const USAGE: &str = "usage: tensorcell-runtime-only MODEL.onnx INPUTS.npz OUTPUTS.npz [RUNS]";

fn main() -> ExitCode {
    let Err(error) = run(&Vec::from_iter(std::env::args().skip(1))) else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn run(arguments: &[String]) -> Result<(), Box<dyn Error>> {
    let (model, inputs, outputs, runs) = match arguments {
        [model, inputs, outputs] => (model, inputs, outputs, NonZero::<u32>::MIN),
        [model, inputs, outputs, runs] => (model, inputs, outputs, runs.parse().map_err(|_| USAGE)?),
        _ => return Err(USAGE.into()),
    };
    let session = Session::new(Model::load(model)?)?;
    let inputs = numpy::read_npz(inputs.as_ref())?;

    let (mut results, mut fastest) = (Vec::new(), Duration::MAX);
    for _ in 0..runs.get() {
        // The next run reuses the memory of results that have been dropped.
        results.clear();
        let start = Instant::now();
        results = session.run(&inputs)?;
        fastest = fastest.min(start.elapsed());
    }

    let names = session.outputs().iter().map(|port| port.name.as_str());
    numpy::write_npz(outputs.as_ref(), names.zip(&results))?;
    println!("{:.6} s", fastest.as_secs_f64());
    Ok(())
}
