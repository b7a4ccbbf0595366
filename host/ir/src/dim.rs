//! Dimensions: integers, or polynomials over sizes that are known only at run time.

use std::fmt;
use std::ops::{Add, Mul, Sub};
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::{Name, ValueId};

/// Arithmetic gives `Unknown` past this many terms or factors, so that its cost stays bounded.
const MAX_TERMS: usize = 8;
/// The same for the symbols within a function's arguments, at any depth.
const MAX_NESTED: usize = 24;
const BROADCAST: &str = "broadcast";

/// The size of an axis, or an integer computed from such sizes. Arithmetic that overflows gives `Unknown`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Dim {
    /// A fixed integer.
    Known(i64),
    /// A polynomial with at least one symbol. Equal polynomials are equal at run time.
    Symbolic(Polynomial),
    /// Any integer. Two of these need not be equal: compare with [`Dim::same`].
    Unknown,
}

/// Terms sorted by their factors, none of them zero.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Polynomial(Arc<Terms>);

type Terms = SmallVec<[Term; 1]>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Term {
    factors: SmallVec<[Symbol; 1]>,
    coefficient: i64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Symbol {
    Named(Name),
    Axis(ValueId, usize),
    Function(&'static str, Arc<[Dim]>),
}

impl Dim {
    /// A size that the model names, such as `batch`.
    pub fn named(name: impl Into<Name>) -> Self {
        Self::symbol(Symbol::Named(name.into()))
    }

    /// Whatever size this axis of this value has.
    pub(crate) fn axis_of(value: ValueId, axis: usize) -> Self {
        Self::symbol(Symbol::Axis(value, axis))
    }

    /// An uninterpreted function of other sizes, for a size that is not a polynomial. Calls with the same name and
    /// arguments are equal.
    pub fn function(name: &'static str, arguments: &[Self]) -> Self {
        let simple = !arguments.contains(&Self::Unknown)
            && arguments.iter().map(Self::symbol_count).sum::<usize>() <= MAX_NESTED;
        if simple { Self::symbol(Symbol::Function(name, arguments.into())) } else { Self::Unknown }
    }

    /// The size that two symbolic sizes broadcast to. Order and repetition make no difference.
    pub fn broadcast(&self, other: &Self) -> Self {
        let members = |dim: &Self| match dim.only_symbol() {
            Some(Symbol::Function(BROADCAST, members)) => members.to_vec(),
            _ => vec![dim.clone()],
        };
        let mut all = [members(self), members(other)].concat();
        all.sort();
        all.dedup();
        if all.len() == 1 { all.remove(0) } else { Self::function(BROADCAST, &all) }
    }

    fn symbol_count(&self) -> usize {
        let Self::Symbolic(Polynomial(terms)) = self else { return 0 };
        let within = |symbol: &Symbol| match symbol {
            Symbol::Function(_, arguments) => arguments.iter().map(Self::symbol_count).sum(),
            _ => 0,
        };
        terms.iter().flat_map(|term| &term.factors).map(|symbol| 1 + within(symbol)).sum()
    }

    fn only_symbol(&self) -> Option<&Symbol> {
        let Self::Symbolic(Polynomial(terms)) = self else { return None };
        let [Term { factors, coefficient: 1 }] = &terms[..] else { return None };
        factors.first().filter(|_| factors.len() == 1)
    }

    fn symbol(symbol: Symbol) -> Self {
        Self::Symbolic(Polynomial(Arc::new(smallvec![Term { factors: smallvec![symbol], coefficient: 1 }])))
    }

    /// The integer, if it is fixed.
    pub fn known(&self) -> Option<i64> {
        if let Self::Known(value) = self { Some(*value) } else { None }
    }

    /// The name, if this is exactly one named size.
    pub fn name(&self) -> Option<&Name> {
        if let Symbol::Named(name) = self.only_symbol()? { Some(name) } else { None }
    }

    /// Whether this is a meaningful name, so that axes which share it can be assumed equal.
    ///
    /// Exporters write "?", "-1" and the like for sizes that have nothing to do with each other, and a name that reads
    /// like a formula could be mistaken for one.
    pub fn is_meaningful_name(&self) -> bool {
        self.name().is_some_and(|name| {
            name.contains(char::is_alphabetic)
                && !name.contains(['*', '+', '-', '(', '?', ','])
                && !["None", "unk", "unknown"].contains(&name.as_str())
        })
    }

    /// Whether nothing is known about this size, except perhaps that some axes share it.
    pub fn is_unconstrained(&self) -> bool {
        *self == Self::Unknown || matches!(self.only_symbol(), Some(Symbol::Axis(..)))
    }

    /// Whether the two are equal in every run.
    pub fn same(&self, other: &Self) -> bool {
        self == other && *self != Self::Unknown
    }

    /// Whether the two are different in every run.
    pub fn differs(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Known(a), Self::Known(b)) => a != b,
            _ => (self - other).known().is_some_and(|gap| gap != 0),
        }
    }

    /// A lower bound, given that symbols are sizes and therefore not negative.
    pub fn lower_bound(&self) -> Option<i64> {
        let terms = self.terms()?;
        let constant = terms.iter().find(|term| term.factors.is_empty()).map_or(0, |term| term.coefficient);
        terms.iter().all(|term| term.factors.is_empty() || term.coefficient > 0).then_some(constant)
    }

    /// The product of some dimensions.
    pub fn product<'a>(dims: impl IntoIterator<Item = &'a Self>) -> Self {
        dims.into_iter().fold(Self::Known(1), |product, dim| &product * dim)
    }

    /// The quotient, if `divisor` equals this or is a single term that divides every term of this.
    pub fn div_exact(&self, divisor: &Self) -> Option<Self> {
        if matches!(divisor, Self::Symbolic(_)) && self == divisor {
            return Some(Self::Known(1));
        }
        let [divisor] = &divisor.terms()?[..] else { return None };
        let mut terms = self.terms()?;
        for term in &mut terms {
            if term.coefficient.checked_rem(divisor.coefficient)? != 0 {
                return None;
            }
            term.coefficient /= divisor.coefficient;
            for factor in &divisor.factors {
                term.factors.remove(term.factors.iter().position(|own| own == factor)?);
            }
        }
        Self::from_terms(terms)
    }

    /// The quotient by a positive integer, rounded down.
    pub fn div_floor(&self, divisor: i64) -> Self {
        let constant = |terms: Terms| terms.iter().find(|term| term.factors.is_empty()).map_or(0, |t| t.coefficient);
        match self {
            _ if divisor <= 0 => Self::Unknown,
            Self::Known(value) => Self::Known(value.div_euclid(divisor)),
            _ => {
                let remainder = Self::Known(self.terms().map_or(0, constant).rem_euclid(divisor));
                let whole = self - &remainder;
                whole.div_exact(&Self::Known(divisor)).unwrap_or_else(|| match self.lower_bound() {
                    // Symbols are assumed not to be negative, so subtract the lower bound's quotient first and add it
                    // back.
                    Some(bound) => {
                        let quotient = bound.div_euclid(divisor);
                        &Self::function("floor", &[self - &(&Self::Known(quotient) * divisor), divisor.into()])
                            + quotient
                    }
                    None => Self::Unknown,
                })
            }
        }
    }

    fn terms(&self) -> Option<Terms> {
        match self {
            Self::Known(0) => Some(Terms::new()),
            &Self::Known(coefficient) => Some(smallvec![Term { factors: SmallVec::new(), coefficient }]),
            Self::Symbolic(Polynomial(terms)) => Some(Terms::clone(terms)),
            Self::Unknown => None,
        }
    }

    fn from_terms(mut terms: Terms) -> Option<Self> {
        terms.sort();
        let mut merged = Terms::new();
        for term in terms {
            match merged.last_mut() {
                Some(last) if last.factors == term.factors => {
                    last.coefficient = last.coefficient.checked_add(term.coefficient)?;
                }
                _ => merged.push(term),
            }
        }
        merged.retain(|term| term.coefficient != 0);
        match &merged[..] {
            [] => Some(Self::Known(0)),
            [term] if term.factors.is_empty() => Some(Self::Known(term.coefficient)),
            _ if merged.len() > MAX_TERMS || merged.iter().any(|term| term.factors.len() > MAX_TERMS) => None,
            _ => Some(Self::Symbolic(Polynomial(Arc::new(merged)))),
        }
    }

    fn sum(&self, other: &Self) -> Option<Self> {
        if let (Self::Known(a), Self::Known(b)) = (self, other) {
            return a.checked_add(*b).map(Self::Known);
        }
        Self::from_terms(self.terms()?.into_iter().chain(other.terms()?).collect())
    }

    fn difference(&self, other: &Self) -> Option<Self> {
        self.sum(&other.times(&Self::Known(-1))?)
    }

    fn times(&self, other: &Self) -> Option<Self> {
        if let (Self::Known(a), Self::Known(b)) = (self, other) {
            return a.checked_mul(*b).map(Self::Known);
        }
        let mut terms = Terms::new();
        let right = other.terms()?;
        for a in self.terms()? {
            for b in &right {
                let mut factors: SmallVec<_> = a.factors.iter().chain(&b.factors).cloned().collect();
                factors.sort();
                terms.push(Term { factors, coefficient: a.coefficient.checked_mul(b.coefficient)? });
            }
        }
        Self::from_terms(terms)
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident $checked:ident;)*) => {$(
        impl $trait for &Dim {
            type Output = Dim;
            fn $method(self, other: &Dim) -> Dim {
                self.$checked(other).unwrap_or(Dim::Unknown)
            }
        }

        impl $trait<i64> for &Dim {
            type Output = Dim;
            fn $method(self, other: i64) -> Dim {
                self.$method(&Dim::Known(other))
            }
        }
    )*};
}

arithmetic! { Add add sum; Sub sub difference; Mul mul times; }

impl From<i64> for Dim {
    fn from(value: i64) -> Self {
        Self::Known(value)
    }
}

impl From<usize> for Dim {
    fn from(size: usize) -> Self {
        i64::try_from(size).map_or(Self::Unknown, Self::Known)
    }
}

/// `3`, `batch`, `2*batch*length+1`; `?` when unknown, and `?7.0` for axis 0 of value 7.
impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = match self {
            Self::Known(value) => return write!(f, "{value}"),
            Self::Unknown => return f.write_str("?"),
            Self::Symbolic(Polynomial(terms)) => terms,
        };
        for (index, Term { factors, coefficient }) in terms.iter().rev().enumerate() {
            let mut separator = if *coefficient < 0 { "-" } else { ["", "+"][index.min(1)] };
            if coefficient.unsigned_abs() != 1 || factors.is_empty() {
                write!(f, "{separator}{}", coefficient.unsigned_abs())?;
                separator = "*";
            }
            for factor in factors {
                f.write_str(separator)?;
                separator = "*";
                match factor {
                    Symbol::Named(name) => f.write_str(name)?,
                    Symbol::Function(name, arguments) => {
                        write!(f, "{name}({})", arguments.iter().map(Self::to_string).collect::<Vec<_>>().join(","))?;
                    }
                    Symbol::Axis(value, axis) => write!(f, "?{}.{axis}", value.0)?,
                }
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
