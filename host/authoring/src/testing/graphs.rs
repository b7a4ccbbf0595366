//! Random graphs, in which chosen operators are frequent.

use fastrand::Rng;
use tensorcell::Plugin;
use tensorcell_ir::{Module, text};

use super::infer;

const CONSTANTS: &str = "one = f32[]{1}  zero = f32[]{0}  six = f32[]{6}  b = f32[2]{0.5, -1}  var = f32[2]{2, 3}
    column = f32[2,1,1]{0.5, -1}  m = f32[2,2]{0.5, -1, 0.25, 1}  w = f32[2,2,1,1]{1, -0.5, 0.25, 1}
    ones = f32[2,2]{1}  front = i64[1]{0}  middle = i64[1]{1}  last = i64[1]{-1}  end = i64[1]{9}
    margin = i64[8]{0, 0, 1, 0, 0, 0, 0, 1}  wide = f32[2,2,2,2]{0.25}  half = f32[]{0.5}  root = f32[]{1.4142135}
    same = i64[4]{0, 2, 2, 2}  v0 = f32[2,2,2,2]{1, -1, 2, 0, 1, 1, -2, 0.5, 0, 1, -1, 2, 1, -0.5, 1, 0}";

/// Each takes earlier values `@` and `#` of shape [2,2,2,2], and gives another, `$`. Its own values begin with `$` too.
pub const STEPS: &[&str] = &[
    "$ = Conv(@, w)",
    "$ = Conv(@, w, b)",
    "$ = BatchNormalization(@, b, var, b, var)",
    "$ = MatMul(@, m)",
    "$ = Add(@, #)",
    "$ = Sub(@, #)",
    "$ = Max(@, #)",
    "$ = Add(b, @)",
    "$ = Mul(@, column)",
    "$ = Sub(column, @)",
    "$ = Mul(one, @)",
    "$ = Relu(@)",
    "$ = Tanh(@)",
    "$ = Clip(@, zero, six)",
    "$ = Identity(@)",
    "$ = Reshape(@, same)",
    "$ = Softmax<axis=1>(@)",
    "$ = Transpose<perm=[0,3,1,2]>(@)",
    "$ = Transpose<perm=[0,2,3,1]>(@)",
    "$ = Transpose<perm=[1,0,3,2]>(@)",
    "$ = MaxPool<kernel_shape=[2,2], pads=[1,0,0,1]>(@)",
    "$ = AveragePool<kernel_shape=[2,1], pads=[1,0,0,0]>(@)",
    "$ = ConvTranspose(@, w)",
    "$ = Div(@, column)",
    "$ = Mul(@, ones)",
    "$ = Neg(@)",
    "$a = Pad(@, margin)  $ = Conv($a, wide)",
    "$a = Flatten<axis=3>(@)  $b = Transpose(m)  $c = MatMul($a, $b)  $d = Add($c, b)  $e = Mul($d, var)
     $f = Shape(#)  $ = Reshape($e, $f)",
    "$a = Unsqueeze(@, middle)  $b = Transpose<perm=[1,0,2,3,4]>($a)  $ = Squeeze($b, front)",
    "$a = Slice(@, front, middle, last)  $b = Slice(@, middle, end, last)  $ = Concat<axis=3>($a, $b)",
    "$a = Concat<axis=1>(@, #)  $b = Concat<axis=1>($a, @)  $c = Slice($b, middle, last, middle)
     $ = Slice($c, middle, last, middle)",
    "$a = Cast<to=11>(@)  $ = CastLike($a, #)",
    "$a = Less(@, #)  $b = Not($a)  $ = Where($b, @, #)",
    "$a = Shape(@)  $b = Expand(column, $a)  $ = Sub($b, #)",
    "$a = Div(@, root)  $b = Erf($a)  $c = Add($b, one)  $d = Mul(@, $c)  $ = Mul($d, half)",
    "$a = ReduceMean(@, last)  $b = Sub(@, $a)  $c = Mul($b, $b)  $d = ReduceMean($c, last)  $e = Add($d, half)
     $f = Sqrt($e)  $g = Div($b, $f)  $ = Mul($g, b)",
    "$a = Transpose<perm=[0,2,3,1]>(#)  $b = Tanh($a)  $c = Transpose<perm=[0,1,3,2]>($b)  $d = MatMul(@, $c)
     $e = Mul($d, half)  $f = Softmax($e)  $ = MatMul($f, #)",
];

/// Inputs to try on an operator that is chosen. Those that its type rule accepts make further steps.
const OPERANDS: &[&str] = &[
    "@",
    "@, #",
    "@, half",
    "@, six",
    "root, @",
    "@, one",
    "@, zero",
    "@, b",
    "column, @",
    "@, m",
    "@, last",
    "@, zero, six",
    "@, var, b",
    "@, #, @",
];

/// A step, and how far back its two operands are.
pub type Step<S> = (S, usize, usize);

/// The text of a graph of these [`STEPS`]. It gives the last step's value, and the one `back` steps before.
pub fn graph_of(steps: &[Step<impl AsRef<str>>], back: usize) -> String {
    let line = |(index, (step, near, far)): (usize, &Step<_>)| {
        let earlier = |distance: &usize| format!("v{}", (index + 1).saturating_sub(*distance));
        let step = AsRef::<str>::as_ref(step).replace('$', &format!("v{}", index + 2));
        step.replace('@', &earlier(near)).replace('#', &earlier(far)) + "\n"
    };
    let body = String::from_iter(steps.iter().enumerate().map(line));
    let last = steps.len() + 1;
    let second = if (1..last).contains(&back) { format!(", v{}", last - back) } else { String::new() };
    format!("opset 23 graph (v1: f32[2,2,2,2]) -> (v{last}{second}) {{ {CONSTANTS}\n{body} }}")
}

/// The steps that hold each chosen operator, for those that have any.
pub struct PreferredSteps(Vec<Vec<String>>);

impl PreferredSteps {
    pub fn new(operators: impl IntoIterator<Item = String>, plugin: &Plugin) -> Self {
        let keeps_the_type = |step: &String| {
            text::parse(&graph_of(&[(step, 0, 0)], 0)).is_ok_and(|mut module| {
                let input = module[Module::MAIN].inputs[0];
                let output = module[Module::MAIN].outputs[0];
                infer(&mut module, plugin).is_ok() && module[output].fact.ty == module[input].fact.ty
            })
        };
        let steps_with = |op: String| {
            let listed =
                STEPS.iter().filter(|step| step.contains(&format!("= {op}(")) || step.contains(&format!("= {op}<")));
            let tried = OPERANDS.iter().filter_map(|operands| {
                let cast_back = format!("$a = {op}({operands})  $b = CastLike($a, @)  $ = Add($b, #)");
                [format!("$ = {op}({operands})"), cast_back].into_iter().find(keeps_the_type)
            });
            Vec::from_iter(listed.map(|&step| step.into()).chain(tried))
        };
        Self(operators.into_iter().map(steps_with).filter(|steps| !steps.is_empty()).collect())
    }

    /// Most steps are preferred, and most read the step before, so that they form the chains that patterns look for.
    pub fn draw(&self, rng: &mut Rng) -> Vec<Step<&str>> {
        let count = rng.usize(2..10);
        let step = |_| {
            let preferred = rng.choice(&self.0).filter(|_| rng.u8(..4) > 0).and_then(|steps| rng.choice(steps));
            let step = preferred.map_or_else(|| STEPS[rng.usize(..STEPS.len())], String::as_str);
            (step, usize::from(rng.u8(..5) == 0), rng.usize(..5))
        };
        (0..count).map(step).collect()
    }
}
