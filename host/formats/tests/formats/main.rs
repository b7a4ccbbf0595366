//! Properties of the formats. The Python tests compare them with ONNX's and NumPy's own readers and writers.

#[cfg(feature = "graphs")]
mod graphs;
#[cfg(feature = "numpy")]
mod numpy;
mod onnx;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// `bytes` with a few of them overwritten.
fn damaged(bytes: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    proptest::collection::vec((0..bytes.len(), any::<u8>()), 1..4).prop_map(move |edits| {
        let mut bytes = bytes.clone();
        edits.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        bytes
    })
}
