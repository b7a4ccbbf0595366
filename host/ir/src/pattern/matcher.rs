//! Matching by backtracking, within a budget of steps.

use smallvec::{SmallVec, smallvec};

use super::{Apply, Kind, Pattern, Term};
use crate::{DType, Def, Module, NodeId, Op, Tensor, Use, ValueId};

const RELATIVE_TOLERANCE: f64 = 1e-5;

/// For each of a pattern's names, the value that it stands for.
pub type Match = SmallVec<[Option<ValueId>; 8]>;

/// Matching took more steps than it was given. Commutative operators and alternatives multiply the ways to try.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the pattern takes too many steps to match")]
pub struct OutOfSteps;

impl Pattern {
    /// Tries the pattern with `root` as its outermost node, and takes the work done out of `steps`. The two inputs of
    /// an operator for which `is_commutative` holds match in either order.
    pub fn match_at(
        &self,
        module: &Module,
        root: NodeId,
        is_commutative: &dyn Fn(&Op) -> bool,
        steps: &mut u64,
    ) -> Result<Option<Match>, OutOfSteps> {
        let Some(&Some(value)) = module[root].outputs.first() else { return Ok(None) };
        let mut matcher = Matcher {
            module,
            root,
            is_commutative,
            steps,
            bound: smallvec![None; self.names.len()],
            nodes: smallvec![],
        };
        let matched = matcher.solve(Some(&Goal { term: &self.root, value, user: root, rest: None }))?;
        Ok(matched.then_some(matcher.bound))
    }
}

/// A term that has to match an input of `user`, and the goals that remain after it.
struct Goal<'a> {
    term: &'a Term,
    value: ValueId,
    user: NodeId,
    rest: Rest<'a>,
}

type Rest<'a> = Option<&'a Goal<'a>>;
type Solved = Result<bool, OutOfSteps>;

struct Matcher<'a> {
    module: &'a Module,
    root: NodeId,
    is_commutative: &'a dyn Fn(&Op) -> bool,
    steps: &'a mut u64,
    bound: Match,
    /// The matched nodes, each with whether it may be read from outside.
    nodes: SmallVec<[(NodeId, bool); 8]>,
}

impl Matcher<'_> {
    /// Matches every goal, or backtracks and leaves the state as it was.
    fn solve(&mut self, goals: Rest<'_>) -> Solved {
        self.spend(1)?;
        let Some(goal) = goals else { return self.is_self_contained() };
        let Some(name) = goal.term.name else { return self.solve_kind(goal) };
        let before = self.bound[name];
        if before.is_some_and(|value| value != goal.value) {
            return Ok(false);
        }
        self.bound[name] = Some(goal.value);
        let solved = self.solve_kind(goal)?;
        if !solved {
            self.bound[name] = before;
        }
        Ok(solved)
    }

    fn solve_kind(&mut self, goal: &Goal<'_>) -> Solved {
        let fits = match &goal.term.kind {
            Kind::Any => true,
            Kind::Constant => self.module.constant(goal.value).is_some(),
            Kind::Scalar => self.scalar(goal).is_some(),
            &Kind::Number { value, approximate } => {
                self.scalar(goal).is_some_and(|own| equals(own, value, approximate))
            }
            Kind::Apply(apply) => return self.solve_node(apply, goal),
            Kind::Either(terms) => {
                let op = self.module[goal.value].producer().map(|node| &self.module[node].op);
                for term in terms {
                    // Most of a long list of alternatives fail on their operator.
                    if let Kind::Apply(apply) = &term.kind
                        && !op.is_some_and(|op| apply.ops.contains(op))
                    {
                        self.spend(1 + apply.ops.len() / 8)?;
                    } else if self.solve(Some(&Goal { term, ..*goal }))? {
                        return Ok(true);
                    }
                }
                false
            }
        };
        Ok(fits && self.solve(goal.rest)?)
    }

    fn solve_node(&mut self, apply: &Apply, goal: &Goal<'_>) -> Solved {
        let module = self.module;
        let Def::Node(id, 0) = module[goal.value].def else { return Ok(false) };
        let node = &module[id];
        self.spend(apply.ops.len() / 8 + node.inputs.len() / 8)?;
        let has_extra_inputs = || node.inputs.iter().skip(apply.operands.len()).any(Option::is_some);
        if !apply.ops.contains(&node.op) || node.graph != module[self.root].graph || (!apply.open && has_extra_inputs())
        {
            return Ok(false);
        }
        // A branch that never runs may contain ill-typed nodes, and a rewrite of one would be refused.
        if node.type_error.is_some() || node.attributes.has_references() {
            return Ok(false);
        }
        self.nodes.push((id, apply.shared || id == self.root));
        let solved = self.solve_operands(apply, id, &node.inputs, apply.operands.len(), goal.rest)?
            || match node.inputs[..] {
                [a, b] if a != b && (self.is_commutative)(&node.op) => {
                    self.solve_operands(apply, id, &[b, a], apply.operands.len(), goal.rest)?
                }
                _ => false,
            };
        if !solved {
            self.nodes.pop();
        }
        Ok(solved)
    }

    /// Puts goals for the first `count` operands in front of `rest`, and solves them all.
    fn solve_operands(
        &mut self,
        apply: &Apply,
        user: NodeId,
        inputs: &[Option<ValueId>],
        count: usize,
        rest: Rest<'_>,
    ) -> Solved {
        let Some(index) = count.checked_sub(1) else { return self.solve(rest) };
        let operand = &apply.operands[index];
        match inputs.get(index).copied().flatten() {
            Some(value) => {
                self.solve_operands(apply, user, inputs, index, Some(&Goal { term: &operand.term, value, user, rest }))
            }
            None => Ok(operand.optional && self.solve_operands(apply, user, inputs, index, rest)?),
        }
    }

    /// Whether replacing the root would leave the inner nodes unused.
    fn is_self_contained(&mut self) -> Solved {
        let mut uses_checked = 0;
        let inside =
            |usage: &Use| matches!(usage, Use::Input(user, _) if self.nodes.iter().any(|(node, _)| node == user));
        let inner = self.nodes.iter().filter(|(_, shared)| !shared);
        let results = inner.flat_map(|&(node, _)| self.module[node].outputs.iter().flatten());
        let mut contained = true;
        for usage in results.flat_map(|&value| &self.module[value].uses) {
            uses_checked += 1;
            if !inside(usage) {
                contained = false;
                break;
            }
        }
        self.spend(uses_checked)?;
        Ok(contained)
    }

    /// The value, if it is a constant of one element that acts as a scalar. A shape such as `[1, 1]` could raise the
    /// result's rank by broadcasting, so another input must be known to have at least that rank.
    fn scalar(&self, goal: &Goal<'_>) -> Option<&Tensor> {
        let tensor = self.module.constant(goal.value).filter(|tensor| tensor.len() == 1)?;
        let rank = tensor.shape().len();
        let mut others = self.module[goal.user].inputs.iter().take(8).flatten().filter(|&&other| other != goal.value);
        let covers = |&other: &ValueId| self.module[other].fact.dims().is_some_and(|dims| dims.len() >= rank);
        (rank == 0 || others.any(covers)).then_some(tensor)
    }

    fn spend(&mut self, steps: usize) -> Result<(), OutOfSteps> {
        *self.steps = self.steps.checked_sub(steps as u64).ok_or(OutOfSteps)?;
        Ok(())
    }
}

fn equals(tensor: &Tensor, wanted: f64, approximate: bool) -> bool {
    let Some(&[own]) = tensor.to_f64s().as_deref() else { return false };
    if approximate {
        (own - wanted).abs() <= RELATIVE_TOLERANCE * wanted.abs()
    } else if tensor.dtype() == DType::F32 {
        own == f64::from(wanted as f32)
    } else {
        own == wanted
    }
}
