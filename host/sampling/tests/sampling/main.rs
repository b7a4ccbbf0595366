//! The standard samplers against exact probabilities, and samplers that break the rules.

mod fixtures;
mod labor;
mod misbehaving;
mod negative;
mod neighbor;
mod pinsage;
mod subgraphs;
mod top_p;
mod walk;
