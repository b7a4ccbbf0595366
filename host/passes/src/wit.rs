//! The traits and types of the WIT interfaces that passes, partitioners and operators import.

pub(crate) use self::tensorcell::plugin::*;

tensorcell_sandbox::bindgen!(
    "import tensorcell:plugin/graph@1.0.0;
     import tensorcell:plugin/types@1.0.0;
     import tensorcell:plugin/registry@1.0.0;
     import tensorcell:plugin/opsets@1.0.0;
     import tensorcell:plugin/edit@1.0.0;
     import tensorcell:plugin/signature@1.0.0;
     import tensorcell:plugin/structure@1.0.0;
     import tensorcell:plugin/variables@1.0.0;
     import tensorcell:plugin/measure@1.0.0;
     import tensorcell:plugin/report@1.0.0;
     import tensorcell:plugin/operands@1.0.0;"
);
