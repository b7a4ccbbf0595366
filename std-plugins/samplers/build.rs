//! Links the plugin with a small stack. Each batch starts from zeroed memory, and zeroing the default stack of 1 MiB
//! takes a third of a small batch's time. The stack lies at the start of memory, so an overflow traps.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "wasm32") {
        println!("cargo::rustc-link-arg=-zstack-size=65536");
    }
}
