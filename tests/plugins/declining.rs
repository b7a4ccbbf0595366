//! A plugin that declines every host.

tensorcell_sdk::export!(
    tensorcell_sdk::Plugin::new("declining", "1.0.0")
        .accept_host(|version| Err(format!("needs version 99 or later, not {version}").into()))
);
