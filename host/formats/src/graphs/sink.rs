//! Collects the edges that the readers find in one file after the other, in memory or in temporary files.

use std::io::Write;

use foldhash::HashSet;
use tensorcell_base::{Message, message};
use tensorcell_ir::{Name, Tensor};

use super::ids::{self, Evidence, integer_ids};
use super::interner::{Interner, Names};
use super::node_data::NodeArray;
use super::schema::{Content, Schema, Slot};
use super::series::Series;
use super::text::part_starts::PartStart;
use super::titles::Titles;
use super::{GraphFile, Layout, NodeIds, Nodes};
use crate::Problem;
use crate::file::Scratch;

pub struct Sink<'a> {
    pub scratch: &'a Scratch,
    /// How the caller wants ids to be read.
    pub kind: NodeIds,
    /// The sources and the targets: node numbers if there are `names`, and else ids.
    pub ends: [Series<'a>; 2],
    /// Present if ids are text.
    pub names: Option<Interner<'a>>,
    /// Set by a reader that found text ids in a sink without `names`, and stopped. All files are then read again.
    pub needs_text: bool,
    pub evidence: Evidence,
    pub schema: Schema<'a>,
    pub node_arrays: Vec<NodeArray>,
    /// Those of the last table that had edges.
    pub titles: Option<Titles>,
    /// The first rows of text files that may be headers.
    pub part_starts: Vec<PartStart>,
    /// The current file's name.
    file: String,
    /// Whether the files before it had no edges.
    is_first: bool,
    /// The current file's notes.
    pub notes: Vec<Message>,
    /// The notes of earlier files, with the file's name, and without it.
    earlier_notes: (Vec<Message>, HashSet<String>),
}

impl<'a> Sink<'a> {
    pub fn new(scratch: &'a Scratch, kind: NodeIds, is_text: bool) -> Result<Self, Problem> {
        Ok(Self {
            scratch,
            kind,
            ends: [Series::new(scratch), Series::new(scratch)],
            names: is_text.then(|| Interner::new(scratch)).transpose()?,
            needs_text: false,
            evidence: Evidence::default(),
            schema: Schema::new(scratch),
            node_arrays: Vec::new(),
            titles: None,
            part_starts: Vec::new(),
            file: String::new(),
            is_first: true,
            notes: Vec::new(),
            earlier_notes: Default::default(),
        })
    }

    pub fn start_file(&mut self, name: String) {
        self.file = name;
        self.continue_file();
    }

    /// Lets a reader declare its columns again, and keeps the values that they have so far.
    pub fn continue_file(&mut self) {
        self.is_first = self.len() == 0;
    }

    /// A note that an earlier file also caused is dropped.
    pub fn end_file(&mut self) {
        let (notes, seen) = &mut self.earlier_notes;
        let fresh = self.notes.drain(..).filter(|note| seen.insert(note.to_string()));
        notes.extend(fresh.map(|note| message![format!("{}: ", self.file), note]));
    }

    pub fn file(&self) -> &str {
        &self.file
    }

    /// Whether no earlier file had edges.
    pub fn is_first(&self) -> bool {
        self.is_first
    }

    /// The number of edges so far.
    pub fn len(&self) -> usize {
        self.ends[0].len()
    }

    /// Declares the current file's edge columns, and returns the slot of each one that is kept.
    pub fn columns(&mut self, fields: &[(Name, Content)]) -> Result<Vec<Option<Slot>>, Problem> {
        match self.is_first {
            true => self.schema.define(&self.file, fields),
            false => self.schema.match_fields(fields, &mut self.notes),
        }
    }

    /// Records the header of a table that has edges, and checks it against that of the table before it.
    pub fn set_titles(&mut self, titles: Titles) -> Result<(), Problem> {
        self.titles.iter().try_for_each(|earlier| titles.check_agrees(earlier))?;
        self.titles = Some(titles);
        Ok(())
    }

    pub fn leave_out(&mut self, column: usize, cause: impl Into<Message>) {
        self.notes.extend(self.schema.leave_out(column, cause));
    }

    /// Whether a reader can go on with text ids. If not, it must stop.
    pub fn accepts_text(&mut self) -> bool {
        self.needs_text = self.names.is_none();
        !self.needs_text
    }

    /// Appends edges between integer ids.
    pub fn push_ids(&mut self, ends: [&[i64]; 2]) -> Result<(), Problem> {
        if let Some(names) = &mut self.names {
            let mut texts = [Vec::new(), Vec::new()];
            for edge in 0..ends[0].len() {
                for (text, ids) in texts.iter_mut().zip(ends) {
                    text.clear();
                    write!(text, "{}", ids[edge])?;
                }
                names.push([&texts[0], &texts[1]])?;
            }
            return self.flush_names();
        }
        for (end, ids) in ends.into_iter().enumerate() {
            let narrow = Vec::from_iter(ids.iter().map(|&id| id as u32));
            if ids.iter().fold(0, |bits, id| bits | id) >> 32 == 0 {
                let bound = narrow.iter().copied().reduce(u32::max).map_or(0, |id| id as usize + 1);
                self.evidence.bounds[end] = self.evidence.bounds[end].max(bound);
                self.ends[end].append(&Tensor::vector(narrow))?;
            } else {
                self.evidence.has_wide_ids = true;
                self.ends[end].append(&Tensor::vector(ids.to_vec()))?;
            }
        }
        Ok(())
    }

    /// Appends the edges that have been pushed to `names`.
    pub fn flush_names(&mut self) -> Result<(), Problem> {
        let Some(names) = &mut self.names else { return Ok(()) };
        let numbers = names.take_edges()?;
        self.ends.iter_mut().zip(numbers).try_for_each(|(end, numbers)| end.append(&Tensor::vector(numbers)))
    }

    /// Appends edges from vectors of ids, which start at index `first` of the file. Strings need
    /// [`accepts_text`](Self::accepts_text).
    pub fn push_arrays(&mut self, ends: [&Tensor; 2], first: usize) -> Result<(), Problem> {
        if ends.iter().all(|ids| ids.strings().is_none()) {
            let sources = self.checked_ids(ends[0], first)?;
            let targets = self.checked_ids(ends[1], first)?;
            return self.push_ids([&sources, &targets]);
        }
        let as_text = |ids: &Tensor| match ids.strings() {
            Some(_) => Ok(ids.clone()),
            None => {
                let texts = integer_ids(ids, first)?.into_iter().map(|id| id.to_string().into());
                Ok::<_, Problem>(Tensor::from_strings(ids.shape(), texts.collect())?)
            }
        };
        let texts = [as_text(ends[0])?, as_text(ends[1])?];
        let [sources, targets] = texts.each_ref().map(|ids| ids.strings().unwrap_or_default());
        let names = self.names.as_mut().expect("the reader has asked for text");
        sources.iter().zip(targets).try_for_each(|(source, target)| names.push([source, target]))?;
        self.flush_names()
    }

    fn checked_ids(&self, array: &Tensor, first: usize) -> Result<Vec<i64>, Problem> {
        let ids = integer_ids(array, first)?;
        let may_be_negative = self.kind == NodeIds::Labels || self.names.is_some();
        if !may_be_negative && ids.iter().fold(0, |bits, id| bits | id) < 0 {
            let at = ids.iter().take_while(|&&id| id >= 0).count();
            return Err(ids::negative(ids[at], first + at));
        }
        Ok(ids)
    }

    /// Numbers the nodes. Text labels are returned apart from the graph, because a tensor takes 32 bytes for each.
    pub fn finish(self) -> Result<(GraphFile, Option<Names>), Problem> {
        let Self { scratch, kind, ends: [sources, targets], names, evidence, schema, node_arrays, .. } = self;
        let (columns, kinds) = schema.finish()?;
        let ends = [sources.finish()?, targets.finish()?];
        let names = names.map(Interner::finish).transpose()?;
        let mut graph = match (&names, evidence.matrix) {
            (Some(_), Some([rows, columns])) if rows != columns => {
                return Err(Problem::invalid("the ids of a matrix that is not square cannot be read as text"));
            }
            (Some(names), _) => {
                GraphFile::homogeneous(Nodes { count: names.len(), ..Nodes::default() }, Layout::Pairs(ends), columns)
            }
            (None, Some(shape)) => GraphFile::matrix(evidence.matrix_shape(shape)?, Layout::Pairs(ends), columns)?,
            (None, None) => {
                let (nodes, ends) = ids::number_nodes(ends, kind, &evidence, scratch)?;
                GraphFile::homogeneous(nodes, Layout::Pairs(ends), columns)
            }
        };
        graph.kinds = kinds;
        graph.notes = self.earlier_notes.0;
        for array in node_arrays {
            array.add_to_part_of(&mut graph, names.is_some(), scratch)?;
        }
        Ok((graph, names))
    }
}
