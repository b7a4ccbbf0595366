//! Choosing passes and giving them options.

use tensorcell_passes::Schedule;
use tensorcell_sandbox::{Cancel, Limits};

use crate::examples::SUM;
use crate::{example, parse, run};

#[test]
fn mistakes_list_what_is_known() {
    for (passes, words) in [
        ("fuse", "unknown pass `fuse`; known passes and pipelines: replace-input, standard, cpu, remove-dead"),
        ("tensorcell/replace-input", "unknown pass"),
        ("replace-input:size=2", "unknown option `size`; known options: value"),
        ("replace-input:value=five", "option `value` has type float, which `five` is not"),
        ("replace-input:value=1,value=2", "option `value` is given twice"),
        ("standard:level=2", "unknown option `level`; it takes none"),
    ] {
        let error = run(&mut parse(SUM), &[example("replace-input")], passes).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn skipping_leaves_a_pass_out_of_a_pipeline() {
    let source = "graph (x: f32[2]) -> (y) { unused = Neg(x)  i = Identity(x)  y = Relu(i) }";
    for (skip, nodes) in [("fuse-batch-norm", 1), ("remove-no-ops", 2), ("standard", 3)] {
        let mut module = parse(source);
        let schedule = Schedule::new(&[], &[], &[skip.into()], Limits::default(), None).unwrap();
        schedule.run(&mut module, &Cancel::default()).unwrap();
        assert_eq!(module.op_counts().len(), nodes, "{skip}");
    }
}
