//! Generates Rust traits and types from the WIT, with every function routed through [`Imports`](crate::Imports).
//!
//! wasmtime's `bindgen!` has no hook around a host call, but it can be told where to find the `wasmtime` crate. We
//! point it at [`runtime`], where the linker is our own. So generated code cannot define an import that is not metered.

/// Generates a module with a `Host` trait, the types and `add_to_linker_instance` for each listed WIT interface.
///
/// The argument is the body of a world, such as `"import tensorcell:plugin/log@1.0.0;"`. The modules appear under
/// `tensorcell::plugin`. Each method returns a [`HostResult`](crate::HostResult).
#[macro_export]
macro_rules! bindgen {
    ($imports:tt) => {
        $crate::bindgen_runtime::component::bindgen!({
            path: "../../wit",
            interfaces: $imports,
            imports: { default: trappable },
            additional_derives: [tensorcell_sandbox::bindgen_runtime::Convert],
            anyhow: true,
            skip_mut_forwarding_impls: true,
            wasmtime_crate: tensorcell_sandbox::bindgen_runtime,
        });
    };
}

/// The `wasmtime` crate as generated code sees it. Items that are defined here shadow the real ones.
pub mod runtime {
    pub use tensorcell_sandbox_derive::Convert;
    pub use wasmtime::*;

    use crate::HostResult;

    /// `anyhow: true` makes the generated methods return `anyhow::Result`, which lets us choose their error type.
    pub mod anyhow {
        pub use crate::HostResult as Result;
    }

    /// `wasmtime::component`, with our linker.
    pub mod component {
        pub use wasmtime::component::*;

        pub use crate::Imports as LinkerInstance;

        /// Cannot be constructed. The generated `add_to_linker` needs the type, but it would link only version 1.0.0.
        pub struct Linker<T>(std::convert::Infallible, std::marker::PhantomData<T>);

        impl<T> Linker<T> {
            /// Cannot be called.
            pub fn instance(&mut self, _name: &str) -> wasmtime::Result<LinkerInstance<'_, T>> {
                match self.0 {}
            }
        }
    }

    /// The store's data without the store, whose fuel the meter holds during a host call.
    pub struct StoreContextMut<'a, T>(pub(crate) &'a mut T);

    impl<T> StoreContextMut<'_, T> {
        /// The store's data.
        pub fn data_mut(&mut self) -> &mut T {
            self.0
        }
    }

    /// Leaves errors typed, so that the adapter can add the function's name to them.
    pub trait ToWasmtimeResult<T> {
        /// Returns the result unchanged.
        fn to_wasmtime_result(self) -> HostResult<T>;
    }

    impl<T> ToWasmtimeResult<T> for HostResult<T> {
        fn to_wasmtime_result(self) -> Self {
            self
        }
    }
}
