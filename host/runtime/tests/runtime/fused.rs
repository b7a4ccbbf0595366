//! Fused loops, tiled or compiled, give the same results as the unfused steps.

use std::fmt::Write;
use std::num::NonZero;

use tensorcell_ir::{DType, Tensor, split_mix};
use tensorcell_ops::Registry;
use tensorcell_runtime::{Loops, Options, Session};

use crate::{floats, open};

const SPECIAL: [f32; 12] =
    [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.0, -0.0, 1e-40, 3e38, 2.0, 3.0, 0.5, -1.0, 70_000.0];
const UNARY: &str = "Neg Abs Sqrt Reciprocal Floor Ceil Round Relu LeakyRelu LeakyRelu<alpha=0.3> \
    Exp Log Tanh Sin Cos Erf Sigmoid Atan Gelu HardSwish Softplus Sign";
const BINARY: &str = "Add Sub Mul Div Max Min Sum Pow Add Sub Mul";

struct Rng(u64, u64);

impl Rng {
    fn below(&mut self, bound: usize) -> usize {
        self.1 += 1;
        (split_mix(self.0, self.1) % bound as u64) as usize
    }

    fn word(&mut self, words: &'static str) -> &'static str {
        words.split_whitespace().nth(self.below(words.split_whitespace().count())).unwrap()
    }

    /// Mostly a recent one, so that chains grow long.
    fn pick(&mut self, names: &[String]) -> String {
        let reach = if self.below(3) == 0 { names.len() } else { names.len().min(2) };
        names[names.len() - 1 - self.below(reach)].clone()
    }

    fn float(&mut self) -> f32 {
        if self.below(12) == 0 { SPECIAL[self.below(SPECIAL.len())] } else { self.below(6001) as f32 / 1000.0 - 3.0 }
    }
}

fn random_graph(seed: u64) -> (String, Vec<(String, Tensor)>) {
    let mut rng = Rng(seed, 0);
    let shape = [[5, 47, 41], [1, 2, 17_024], [90, 16, 8], [5824, 1, 3], [2, 3, 2048]][rng.below(5)];
    let mut float_names = Vec::new();
    let mut bool_names = Vec::new();
    let mut inputs = Vec::new();
    for index in (0..7).rev() {
        let shape = shape.map(|size| if index > 1 && rng.below(2) == 0 { 1 } else { size });
        let name = format!("x{index}");
        let count = shape.iter().product();
        let tensor = if index % 5 == 1 {
            bool_names.push(name.clone());
            Tensor::from_bytes(DType::Bool, &shape, (0..count).map(|_| rng.below(2) as u8).collect())
        } else {
            float_names.push(name.clone());
            Tensor::new(&shape, (0..count).map(|_| rng.float()).collect())
        };
        inputs.push((name, tensor.unwrap()));
    }
    let mut body = String::new();
    let mut outputs = Vec::new();
    let nodes = [3, 8, 20, 70][rng.below(4)];
    for node in 0..nodes {
        let [a, b, c] = [(); 3].map(|()| rng.pick(&float_names));
        let [p, q] = [(); 2].map(|()| rng.pick(&bool_names));
        let (is_bool, call) = match rng.below(20) {
            0..5 => (false, format!("{}({a})", rng.word(UNARY))),
            5..10 => (false, format!("{}({a}, {b})", rng.word(BINARY))),
            10 => (false, format!("{}({a}, {})", rng.word(BINARY), rng.word("two three low"))),
            11 => (false, format!("{}({a}, {b}, {c})", rng.word("Sum Max Min Mean"))),
            12 => (false, rng.word("Clip(@,low,two) Clip(@,three) PRelu(@,low) Softmax(@)").replace('@', &a)),
            13 | 14 => (false, format!("Where({p}, {a}, {})", rng.word("@ @ low").replace('@', &b))),
            15 => (false, format!("Cast<to=1>({p})")),
            16 => {
                writeln!(body, "w{node} = Cast<to={}>({a})", rng.word("2 7 10 11")).unwrap();
                writeln!(body, "u{node} = Add(w{node}, w{node})").unwrap();
                (false, format!("Cast<to=1>(u{node})"))
            }
            17 => (true, format!("{}({a}, {b})", rng.word("Equal Less Greater LessOrEqual GreaterOrEqual"))),
            18 => (true, format!("{}({p}, {q})", rng.word("And Or Xor"))),
            _ if rng.below(3) == 0 => (true, format!("Not({p})")),
            _ => (true, format!("{}({a})", rng.word("IsNaN IsInf Cast<to=9>"))),
        };
        writeln!(body, "v{node} = {call}").unwrap();
        if node + 1 == nodes || rng.below(4) == 0 {
            outputs.push(format!("v{node}"));
        }
        (if is_bool { &mut bool_names } else { &mut float_names }).push(format!("v{node}"));
    }
    let ports = Vec::from_iter(inputs.iter().map(|(name, tensor)| format!("{name}: {}[?,?,?]", tensor.dtype())));
    let ports = ports.join(", ");
    let outputs = outputs.join(", ");
    (
        format!(
            "graph ({ports}) -> ({outputs}) {{ two = f32[]{{2}} three = f32[]{{3}} low = f32[]{{-0.75}}\n{body} }}"
        ),
        inputs,
    )
}

fn session(text: &str, loops: Loops, threads: usize) -> Session {
    let options = Options { loops, threads: NonZero::new(threads), ..Options::default() };
    Session::new(&tensorcell_ir::text::parse(text).unwrap(), Registry::standard(), options).unwrap()
}

/// The results' bits, with all NaNs made equal, and the operators that a profile would show.
fn outcome(session: &Session, inputs: &[(String, Tensor)]) -> (Vec<Vec<u32>>, Vec<String>) {
    let named = inputs.iter().map(|(name, tensor)| (name.as_str(), tensor.clone()));
    let bits = |tensor: &Tensor| match tensor.dtype() {
        DType::Bool => tensor.bytes().iter().map(|&byte| byte.into()).collect(),
        _ => floats(tensor).iter().map(|value| if value.is_nan() { u32::MAX } else { value.to_bits() }).collect(),
    };
    let (results, ran) = crate::run_observed(session, named);
    (results.iter().map(bits).collect(), ran)
}

#[test]
fn random_graphs_give_the_same_bits() {
    let mut steps_saved = 0;
    for seed in 0..120 {
        let (text, inputs) = random_graph(seed);
        let (want, steps) = outcome(&session(&text, Loops::Unfused, 1), &inputs);
        for loops in [Loops::Tiled, Loops::Compiled] {
            let (got, actions) = outcome(&session(&text, loops, 1 + seed as usize % 2), &inputs);
            let wrong = got.iter().zip(&want).position(|(got, want)| got != want);
            assert_eq!(wrong, None, "{loops:?}, seed {seed}: {text}");
            steps_saved += steps.len() - actions.len();
        }
    }
    assert!(steps_saved > 2000, "{steps_saved}");
}

#[test]
fn a_loop_reaches_across_views_and_unrelated_steps() {
    let text = "graph (x: f32[64,128], r: f32[64]) -> (y, b) {
        turned = i64[2]{128, 64}
        a = Neg(x)  s = Softmax(r)  b = Reshape(a, turned)  t = Abs(s)  c = Add(b, t)  y = Relu(c)
    }";
    let mut rng = Rng(0, 0);
    let mut input = |name: &str, shape: &[usize]| {
        let values = (0..shape.iter().product()).map(|_: usize| rng.below(100) as f32 / 64.0);
        (name.to_string(), Tensor::new(shape, values.collect()).unwrap())
    };
    let inputs = [input("x", &[64, 128]), input("r", &[64])];
    let (got, ran) = outcome(&session(text, Loops::Compiled, 2), &inputs);
    assert_eq!(ran, ["Softmax", "Abs", "Neg+Add+Relu"]);
    assert_eq!(got, outcome(&session(text, Loops::Unfused, 2), &inputs).0);
}

#[test]
fn an_error_in_a_loop_names_its_node() {
    let session = open("graph (x: i64[N]) -> (y) { a = Abs(x)  q = Div(x, a)  y = Neg(q) }").unwrap();
    let run = |last: i64| session.run([("x", Tensor::vector((1..90_000).chain([last]).collect()))]);
    assert_eq!(run(0).unwrap_err().to_string(), r#"the Div node that computes "q": it divides an integer by zero"#);
    assert_eq!(run(5).unwrap(), [Tensor::vector(vec![-1i64; 90_000])]);
}
