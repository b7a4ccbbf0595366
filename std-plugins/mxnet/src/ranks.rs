//! How many axes the inputs have. A symbol seldom says, but a convolution far downstream may.
//!
//! Values whose ranks differ by a known number form a class. The class of `ZERO` holds those whose rank is known.

use std::collections::HashMap;

use tensorcell_sdk::{Result, Value};

use crate::call::Call;

/// What an operator says about ranks.
#[derive(Clone, Copy)]
pub enum Rank {
    /// Its inputs and results all have one rank, which the lowering need not know.
    Same,
    /// Its result has the greatest rank among its inputs.
    Broadcast,
    /// Its results have the rank of its first input, which has the axes that its options name.
    First,
    /// Its first input and its result have this rank.
    Fixed(i64),
    Rule(fn(&Call, &mut Ranks) -> Result),
}

const ZERO: usize = 0;
/// Past this, a rank comes from a damaged option.
const MAX_RANK: i64 = 32;

/// The least rank to assume for a member, if nothing decides it.
#[derive(Clone, Copy)]
struct LowerBound {
    member: usize,
    least: i64,
    /// Whether the lowering must know the rank, so that it cannot stay open.
    is_needed: bool,
}

pub struct Ranks {
    members: HashMap<Value, usize>,
    /// Each member's parent, and by how much its rank exceeds the parent's.
    parents: Vec<(usize, i64)>,
    bounds: Vec<LowerBound>,
    broadcasts: Vec<(Vec<Value>, Value)>,
}

impl Default for Ranks {
    fn default() -> Self {
        Self { members: HashMap::new(), parents: vec![(ZERO, 0)], bounds: Vec::new(), broadcasts: Vec::new() }
    }
}

impl Ranks {
    fn member(&mut self, value: Value) -> usize {
        *self.members.entry(value).or_insert_with(|| {
            self.parents.push(value.rank().map_or((self.parents.len(), 0), |rank| (ZERO, rank as i64)));
            self.parents.len() - 1
        })
    }

    fn root(&mut self, mut member: usize) -> (usize, i64) {
        let mut offset = 0;
        while self.parents[member].0 != member {
            let (parent, step) = self.parents[member];
            self.parents[member] = (self.parents[parent].0, step + self.parents[parent].1);
            (member, offset) = (self.parents[member].0, offset + self.parents[member].1);
        }
        (member, offset)
    }

    /// A contradiction is left for the type rules to find.
    fn unite(&mut self, a: usize, b: usize, difference: i64) {
        let (a, from_a) = self.root(a);
        let (b, from_b) = self.root(b);
        let difference = difference + from_b - from_a;
        if a != b {
            self.parents[a.max(b)] = if a > b { (b, difference) } else { (a, -difference) };
        }
    }

    /// Notes that `a` has `difference` more axes than `b`.
    pub fn relate(&mut self, a: Value, b: Value, difference: i64) {
        let a = self.member(a);
        let b = self.member(b);
        self.unite(a, b, difference);
    }

    pub fn fix(&mut self, value: Value, rank: i64) {
        let member = self.member(value);
        self.unite(member, ZERO, rank);
    }

    /// Notes that the lowering must know the rank of `value`.
    pub fn need(&mut self, value: Value, least: i64) {
        let member = self.member(value);
        self.bounds.push(LowerBound { member, least, is_needed: true });
    }

    /// Like [`need`](Self::need), for a value that can be lowered at any rank.
    pub fn prefer(&mut self, value: Value, least: i64) {
        let member = self.member(value);
        self.bounds.push(LowerBound { member, least, is_needed: false });
    }

    pub fn of(&mut self, value: Value) -> Option<usize> {
        let member = self.member(value);
        let (root, rank) = self.root(member);
        (root == ZERO && (0..=MAX_RANK).contains(&rank)).then_some(rank as usize)
    }

    /// Notes that the results have `difference` more axes than the first input, which has the axes that options name.
    pub fn follow(&mut self, call: &Call, difference: i64) -> Result {
        self.need_axes(call, difference.max(0))?;
        let x = call.x()?;
        call.outputs.iter().flatten().for_each(|&output| self.relate(output, x, difference));
        Ok(())
    }

    /// The options count among `added` more axes than the first input has.
    pub fn need_axes(&mut self, call: &Call, added: i64) -> Result {
        let mut least = call.slots("begin")?.len() as i64;
        for key in ["axis", "axes", "dim", "dim1", "dim2"] {
            least = call.ints(key)?.into_iter().fold(least, |least, axis| least.max(axis.saturating_add(1).max(-axis)));
        }
        self.need(call.x()?, least.min(MAX_RANK) - added);
        Ok(())
    }

    pub fn fix_results(&mut self, call: &Call, rank: i64) {
        call.outputs.iter().flatten().for_each(|&output| self.fix(output, rank));
    }

    pub fn note(&mut self, call: &Call, rule: Rank) -> Result {
        match rule {
            Rank::Same => {
                let x = call.x()?;
                call.inputs.iter().chain(call.outputs.iter().flatten()).for_each(|&other| self.relate(other, x, 0));
            }
            Rank::Broadcast => self.broadcasts.extend(call.outputs.iter().flatten().map(|&y| (call.inputs.clone(), y))),
            Rank::First => self.follow(call, 0)?,
            Rank::Fixed(rank) => {
                self.fix(call.x()?, rank);
                self.fix_results(call, rank);
            }
            Rank::Rule(rule) => rule(call, self)?,
        }
        Ok(())
    }

    /// Takes an operand of which nothing else is known to have the rank of the result.
    pub fn settle_broadcasts(&mut self) {
        for (inputs, output) in std::mem::take(&mut self.broadcasts) {
            let (known, open): (Vec<_>, Vec<_>) = inputs.into_iter().partition(|&input| self.of(input).is_some());
            open.iter().for_each(|&input| self.relate(input, output, 0));
            match known.into_iter().filter_map(|input| self.of(input)).max() {
                Some(most) if open.is_empty() => self.fix(output, most as i64),
                Some(most) if most > 2 => self.need(output, most as i64),
                _ => {}
            }
        }
    }

    /// The fewest axes that will do for an input, and no fewer than a batch of rows has. The rank stays open if no
    /// operator has a bound for it, or with `only_if_needed` if none needs it.
    pub fn assume(&mut self, input: Value, only_if_needed: bool) -> Option<usize> {
        if let Some(rank) = self.of(input) {
            return Some(rank);
        }
        let member = self.member(input);
        let (class, own) = self.root(member);
        let mut least = 2;
        let mut is_assumed = false;
        for bound in self.bounds.clone() {
            let (root, offset) = self.root(bound.member);
            if root == class {
                least = least.max(bound.least.saturating_add(own - offset));
                is_assumed |= bound.is_needed || !only_if_needed;
            }
        }
        if is_assumed {
            self.fix(input, least.min(MAX_RANK));
        }
        self.of(input)
    }
}
