use super::*;
use crate::{DType, Header, Module, NodeSpec, Tensor, TensorType};

/// Builds nodes written as `result op inputs...` over the inputs `p` and `q` and the constants `w`, `half` and `boxed`,
/// and matches at the last node. Gives the bindings as `name=value`.
fn bindings(pattern: &str, nodes: &str) -> Option<String> {
    let mut module = Module::new(Header::default());
    let vector = || Some(TensorType::new(DType::F32, [2usize.into()]).into());
    let mut values = Vec::from(["p", "q"].map(|name| module.push_input(Module::MAIN, name.into(), vector())));
    let boxed = Tensor::new(&[1, 1], vec![0.5f32]).unwrap();
    for (name, tensor) in [("w", Tensor::vector(vec![1f32, 2.])), ("half", Tensor::scalar(0.5f32)), ("boxed", boxed)] {
        values.push(module.push_constant(Module::MAIN, name.into(), tensor.into()));
    }
    let mut root = None;
    for line in nodes.split(';') {
        let words: Vec<_> = line.split_whitespace().collect();
        let inputs = words[2..].iter().map(|&name| values.iter().copied().find(|&value| module[value].name == name));
        let spec = NodeSpec { outputs: [Some(words[0].into())].into(), ..NodeSpec::new(words[1], inputs) };
        let node = module.push_node(Module::MAIN, spec);
        values.extend(module[node].outputs[0]);
        root = Some(node);
    }
    let pattern: Pattern = pattern.parse().unwrap();
    let is_commutative = |op: &Op| op.is("Add") || op.is("Mul");
    let found = pattern.match_at(&module, root.unwrap(), &is_commutative, &mut 1000).unwrap()?;
    let shown = pattern.names().iter().zip(found).filter_map(|(name, v)| Some(format!("{name}={}", module[v?].name)));
    Some(shown.collect::<Vec<_>>().join(" "))
}

#[test]
fn matches() {
    let cases = [
        ("Relu(c = Conv(x, k, b?))", "t Conv p w; u Relu t", Some("c=t x=p k=w")),
        ("Conv(x, k, b?)", "t Conv p w q", Some("x=p k=w b=q")),
        ("Conv(x, k)", "t Conv p w q", None),
        ("Conv(x, ...)", "t Conv p w q", Some("x=p")),
        ("Clip(x, lo?, hi)", "t Clip p - half", Some("x=p hi=half")),
        ("Add(x, k:const)", "t Add w p", Some("x=p k=w")),
        ("Sub(x, k:const)", "t Sub w p", None),
        ("Sub(Add(a, b), a)", "t Add p q; u Sub t q", Some("a=q b=p")),
        ("Mul(x, x)", "t Mul p q", None),
        ("Mul|Div(x, 0.5)", "t Div p half", Some("x=p")),
        ("Mul(x, 0.500001)", "t Mul p half", None),
        ("Mul(x, ~0.500001)", "t Mul p half", Some("x=p")),
        ("Mul(x, k:scalar)", "t Mul p boxed", None),
        ("Relu(Add(x, m:const) or x)", "t Add p q; u Relu t", Some("x=t")),
        ("Relu(Neg(x))", "t Neg p; other Abs t; u Relu t", None),
        ("Relu(&Neg(x))", "t Neg p; other Abs t; u Relu t", Some("x=p")),
        ("Div(d = Neg(x), Abs(d))", "t Neg p; u Abs t; v Div t u", Some("d=t x=p")),
        ("com.acme.Gelu(_)", "t com.acme.Gelu p", Some("")),
        ("Gelu(_)", "t com.acme.Gelu p", None),
    ];
    for (pattern, nodes, expected) in cases {
        assert_eq!(bindings(pattern, nodes).as_deref(), expected, "{pattern} on {nodes}");
    }
}

#[test]
fn errors_give_the_column() {
    let deep = "F(".repeat(1000);
    let cases = [
        ("Relu(x", "`,` or `)`", 7),
        ("Relu(x) y", "the end", 9),
        ("Add(x, k:big)", "`const` or `scalar`", 10),
        ("Relu(x) or x", "an operator with its operands", 1),
        ("", "a name, a number or an operator", 1),
        (&deep, "at most 200 terms", 401),
    ];
    for (text, expected, column) in cases {
        assert_eq!(text.parse::<Pattern>().unwrap_err(), PatternError { expected, column }, "{text}");
    }
}
