//! The standard passes.

tensorcell_sdk::export!(tensorcell_std_passes::standard());
