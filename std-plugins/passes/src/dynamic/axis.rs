//! An axis as an ordered product of fixed and variable factors.

use tensorcell_sdk::Node;

/// How a variable size relates to the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// It was dynamic before, so no constant was derived from it.
    Kept,
    /// It was fixed, or follows from a size that was.
    Changed,
    /// It is an input's size that was 1. That leaves no trace in a constant, so it is followed only as a batch: an axis
    /// of independent items.
    Batch,
}

impl Kind {
    pub fn of_input(old: i64) -> Self {
        if old == 1 { Self::Batch } else { Self::Changed }
    }
}

/// A symbol's size, divided by `divisor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variable {
    pub symbol: usize,
    pub divisor: i64,
    /// The quotient at the old sizes.
    pub old: i64,
    pub kind: Kind,
}

impl Variable {
    pub fn divided(self, divisor: i64) -> Self {
        Self { divisor: self.divisor * divisor, old: self.old / divisor, ..self }
    }

    fn times(self, factor: i64) -> Self {
        Self { divisor: self.divisor / factor, old: self.old * factor, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Factor {
    Fixed(i64),
    Variable(Variable),
}

impl Factor {
    pub fn old(self) -> i64 {
        match self {
            Self::Fixed(size) => size,
            Self::Variable(variable) => variable.old,
        }
    }

    fn is_batch(self) -> bool {
        matches!(self, Self::Variable(variable) if variable.kind == Kind::Batch)
    }
}

/// The factors of an axis, outermost first: `[B, 4]` holds four heads for each item, and `[4, B]` all items for each head.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Axis {
    pub factors: Vec<Factor>,
    /// The node that made this fixed axis from a constant which equals an old size, perhaps by chance.
    pub doubt: Option<Node>,
}

/// The axes of a value.
pub type Layout = Vec<Axis>;

impl Axis {
    /// Merges the factors that can be merged, so that equal axes compare equal.
    pub fn new(given: impl IntoIterator<Item = Factor>) -> Self {
        let mut factors = Vec::new();
        for mut factor in given.into_iter().filter(|&factor| factor != Factor::Fixed(1)) {
            while let Some(&last) = factors.last() {
                factor = match (last, factor) {
                    (Factor::Fixed(a), Factor::Fixed(b)) => Factor::Fixed(a.saturating_mul(b)),
                    (Factor::Fixed(size), Factor::Variable(part)) | (Factor::Variable(part), Factor::Fixed(size))
                        if size > 0 && part.divisor % size == 0 =>
                    {
                        Factor::Variable(part.times(size))
                    }
                    _ => break,
                };
                factors.pop();
            }
            factors.push(factor);
        }
        Self { factors, doubt: None }
    }

    pub fn fixed(size: i64) -> Self {
        Self::new([Factor::Fixed(size)])
    }

    /// The axis that these become when they are flattened.
    pub fn merged<'a>(axes: impl IntoIterator<Item = &'a Self>) -> Self {
        Self::new(axes.into_iter().flat_map(|axis| axis.factors.iter().copied()))
    }

    /// Its size at the old sizes.
    pub fn old(&self) -> i64 {
        self.factors.iter().fold(1, |size, factor| size.saturating_mul(factor.old()))
    }

    pub fn variables(&self) -> impl Iterator<Item = Variable> {
        self.factors.iter().filter_map(|factor| if let Factor::Variable(it) = factor { Some(*it) } else { None })
    }

    /// The variable that is all of the axis.
    pub fn only_variable(&self) -> Option<Variable> {
        self.variables().next().filter(|_| self.factors.len() == 1)
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.variables().any(|variable| variable.kind == kind)
    }

    pub fn is_fixed(&self) -> bool {
        self.variables().next().is_none()
    }

    pub fn is_one(&self) -> bool {
        self.factors.is_empty()
    }

    /// Whether its size was fixed, and now is not.
    pub fn is_changed(&self) -> bool {
        self.has(Kind::Changed) || self.has(Kind::Batch)
    }

    /// Whether the two have the same size in every run, whatever the order of their factors.
    pub fn same_size(&self, other: &Self) -> bool {
        let power = |axis: &Self, of: Variable| axis.variables().filter(|it| it.symbol == of.symbol).count();
        let mut variables = self.variables().chain(other.variables());
        self.old() == other.old() && variables.all(|it| power(self, it) == power(other, it))
    }

    /// The factors before the batch, the batch, and those after it.
    pub fn around_batch(&self) -> Option<[Self; 3]> {
        let at = self.factors.iter().position(|factor| factor.is_batch())?;
        let parts = [&self.factors[..at], &self.factors[at..=at], &self.factors[at + 1..]];
        Some(parts.map(|factors| Self::new(factors.iter().copied())))
    }

    pub fn without_batch(&self) -> Self {
        Self::new(self.factors.iter().copied().filter(|factor| !factor.is_batch()))
    }

    /// The first `size` elements, counted at the old sizes, if they are a whole number of steps of a fixed outermost
    /// factor.
    pub fn leading(&self, size: i64) -> Option<Self> {
        let (&Factor::Fixed(_), rest) = self.factors.split_first()? else { return None };
        let inner = Self::new(rest.iter().copied());
        (size.checked_rem(inner.old())? == 0).then(|| Self::merged([&Self::fixed(size / inner.old()), &inner]))
    }
}

pub fn old_sizes(layout: &[Axis]) -> Vec<i64> {
    layout.iter().map(Axis::old).collect()
}
