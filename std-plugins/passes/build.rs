//! Gives the plugin a quarter of the default stack. Every run of a pass starts from zeroed memory, stack included.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_FAMILY").is_ok_and(|family| family == "wasm") {
        println!("cargo::rustc-link-arg=-zstack-size={}", 256 << 10);
    }
}
