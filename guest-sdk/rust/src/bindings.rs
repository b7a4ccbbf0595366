//! The generated bindings, which [`export!`](crate::export) has to name.
//!
//! Each export has a world of its own, so that a plugin can have any mix of them. Imports that it never calls are
//! left out of its component.

#![allow(missing_docs, unsafe_code, clippy::undocumented_unsafe_blocks, reason = "generated code")]

pub mod base {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package tensorcell:sdk-base;
            world base {
                import tensorcell:plugin/log@1.0.0;
                import tensorcell:plugin/options@1.0.0;
                import tensorcell:plugin/files@1.0.0;
                import tensorcell:plugin/graph@1.0.0;
                import tensorcell:plugin/types@1.0.0;
                import tensorcell:plugin/edit@1.0.0;
                import tensorcell:plugin/signature@1.0.0;
                import tensorcell:plugin/structure@1.0.0;
                import tensorcell:plugin/variables@1.0.0;
                import tensorcell:plugin/measure@1.0.0;
                import tensorcell:plugin/report@1.0.0;
                import tensorcell:plugin/registry@1.0.0;
                import tensorcell:plugin/opsets@1.0.0;
                import tensorcell:plugin/topology@1.0.0;
                import tensorcell:plugin/answer@1.0.0;
                import tensorcell:plugin/operands@1.0.0;
                import tensorcell:plugin/arrays@1.0.0;
                import tensorcell:plugin/sampler-arrays@1.0.0;
                export tensorcell:plugin/manifest@1.0.0;
            }",
        world: "tensorcell:sdk-base/base",
        generate_all,
        pub_export_macro: true,
        export_macro_name: "export_manifest",
        additional_derives: [PartialEq],
    });
}

pub mod passes {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package tensorcell:sdk-passes; world passes { export tensorcell:plugin/passes@1.0.0; }",
        world: "tensorcell:sdk-passes/passes",
        generate_all,
        pub_export_macro: true,
        export_macro_name: "export_passes",
    });
}

pub mod samplers {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package tensorcell:sdk-samplers; world samplers { export tensorcell:plugin/samplers@1.0.0; }",
        world: "tensorcell:sdk-samplers/samplers",
        generate_all,
        pub_export_macro: true,
        export_macro_name: "export_samplers",
    });
}

pub mod operators {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package tensorcell:sdk-operators; world operators { export tensorcell:plugin/operators@1.0.0; }",
        world: "tensorcell:sdk-operators/operators",
        generate_all,
        pub_export_macro: true,
        export_macro_name: "export_operators",
    });
}

pub mod partitioners {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package tensorcell:sdk-partitioners; world partitioners { export tensorcell:plugin/partitioners@1.0.0; }",
        world: "tensorcell:sdk-partitioners/partitioners",
        generate_all,
        pub_export_macro: true,
        export_macro_name: "export_partitioners",
    });
}
