//! The edge columns of a graph whose edges are in several files. They are matched by name.

use foldhash::{HashMap, HashSet};
use tensorcell_base::{Message, message};
use tensorcell_ir::{Name, Tensor};

use super::series::Series;
use super::{Columns, Kinds, times};
use crate::Problem;
use crate::file::Scratch;

/// What a file has in a column.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Numbers,
    /// Of the kind [`times::DATES`] or [`times::DURATIONS`].
    Times(&'static str),
    /// Text, or something else that is left out.
    Other,
    /// No values, as far as the reader can tell. It fits any other file's content.
    Empty,
}

impl Content {
    fn describe(self) -> &'static str {
        match self {
            Self::Numbers => times::describe_kind(None),
            Self::Times(kind) => times::describe_kind(Some(kind)),
            Self::Other => "neither numbers nor ISO 8601 dates",
            Self::Empty => "nothing",
        }
    }

    pub fn is_kept(self) -> bool {
        matches!(self, Self::Numbers | Self::Times(_))
    }
}

/// A column that is kept, as its index in the schema, with the content that the reader is to give it.
pub type Slot = (usize, Content);

struct Column<'a> {
    name: Name,
    content: Content,
    /// `None` once it is left out.
    values: Option<Series<'a>>,
}

/// The first file with edges decides which columns there are.
pub struct Schema<'a> {
    scratch: &'a Scratch,
    columns: Vec<Column<'a>>,
    /// The file that decided.
    origin: String,
}

impl<'a> Schema<'a> {
    pub fn new(scratch: &'a Scratch) -> Self {
        Self { scratch, columns: Vec::new(), origin: String::new() }
    }

    /// Replaces the columns with those of the file `origin`, and returns the slot of each.
    pub fn define(&mut self, origin: &str, fields: &[(Name, Content)]) -> Result<Vec<Option<Slot>>, Problem> {
        let mut names = HashSet::default();
        if let Some((name, _)) = fields.iter().find(|(name, content)| content.is_kept() && !names.insert(name)) {
            return Err(Problem::invalid(format!("two columns are named {name:?}")));
        }
        let column = |(name, content): &(Name, Content)| {
            let values = content.is_kept().then(|| Series::new(self.scratch));
            Column { name: name.clone(), content: *content, values }
        };
        self.columns = fields.iter().map(column).collect();
        self.origin = origin.into();
        Ok((0..fields.len()).map(|index| self.slot(index)).collect())
    }

    fn slot(&self, index: usize) -> Option<Slot> {
        let column = &self.columns[index];
        column.values.is_some().then_some((index, column.content))
    }

    /// Returns the slot of each of a further file's columns.
    pub fn match_fields(
        &self,
        fields: &[(Name, Content)],
        notes: &mut Vec<Message>,
    ) -> Result<Vec<Option<Slot>>, Problem> {
        let origin = &self.origin;
        let differ = |how: String| Problem::invalid(format!("{how}; all files must have the same columns"));
        // A column that is kept wins over one of the same name that is left out.
        let mut indexes = HashMap::default();
        for (index, column) in self.columns.iter().enumerate() {
            if column.content.is_kept() || !indexes.contains_key(&column.name) {
                indexes.insert(&column.name, index);
            }
        }
        let mut is_matched = vec![false; self.columns.len()];
        let mut slots = Vec::new();
        for (name, content) in fields {
            let Some(&index) = indexes.get(name) else {
                if content.is_kept() {
                    return Err(differ(format!("it has a column {name:?}, which {origin} lacks")));
                }
                slots.push(None);
                continue;
            };
            let expected = self.columns[index].content;
            let slot = self.slot(index);
            if slot.is_some() && ![expected, Content::Empty].contains(content) {
                let [found, expected] = [content.describe(), expected.describe()];
                return Err(differ(format!("column {name:?} holds {found}, but in {origin} it holds {expected}")));
            }
            if std::mem::replace(&mut is_matched[index], true) && slot.is_some() {
                return Err(Problem::invalid(format!("two columns are named {name:?}")));
            }
            if expected == Content::Empty && content.is_kept() {
                notes.push(format!("column {name:?} was left out, since it is empty in {origin}").into());
            }
            slots.push(slot);
        }
        match (0..self.columns.len()).find(|&index| !is_matched[index] && self.slot(index).is_some()) {
            Some(index) => Err(differ(format!("it has no column {:?}, which {origin} has", self.columns[index].name))),
            None => Ok(slots),
        }
    }

    /// Does nothing if the column has been left out meanwhile.
    pub fn append(&mut self, index: usize, chunk: &Tensor) -> Result<(), Problem> {
        let Column { name, values: Some(values), .. } = &mut self.columns[index] else { return Ok(()) };
        values.append(chunk).map_err(|problem| match problem {
            Problem::Invalid(_) => problem.within(format_args!("column {name:?}")),
            other => other,
        })
    }

    /// Drops a column's values from all files. Returns the note to that effect, unless it had been dropped before.
    pub fn leave_out(&mut self, index: usize, cause: impl Into<Message>) -> Option<Message> {
        let column = &mut self.columns[index];
        column.values.take().map(|_| message![format!("column {:?} was left out, since ", column.name), cause])
    }

    /// The columns that have values, but are not kept.
    pub fn left_out(&self) -> Vec<Name> {
        let is_left_out = |column: &&Column| column.values.is_none() && column.content != Content::Empty;
        self.columns.iter().filter(is_left_out).map(|column| column.name.clone()).collect()
    }

    pub fn finish(self) -> Result<(Columns, Kinds), Problem> {
        let mut columns = Vec::new();
        let mut kinds = Vec::new();
        for Column { name, content, values } in self.columns {
            let Some(values) = values else { continue };
            if let Content::Times(kind) = content {
                kinds.push((name.clone(), kind.into()));
            }
            columns.push((name, values.finish()?));
        }
        Ok((columns, kinds))
    }
}
