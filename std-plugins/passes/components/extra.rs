//! The large passes that the host loads only on request.

tensorcell_sdk::export!(tensorcell_std_passes::extra());
