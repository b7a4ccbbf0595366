//! Seed files: the nodes that a sampler starts from, by the ids that the graph's file gave them.

use std::hash::Hash;
use std::ops::ControlFlow;
use std::path::Path;

use foldhash::HashMap;
use tensorcell_base::{Message, message};
use tensorcell_ir::{DType, Name, Tensor, memory};

use super::ids::integer_ids;
use super::schema::Content;
use super::series::decoded;
use super::text::blocks::{for_each_block, take_line};
use super::text::column::Column;
use super::text::fields::{Fields, SEPARATORS, WHITESPACE, at_line, comment, is_number, parse_id, quote_field, split};
use super::text::names::{self, NODE, SOURCE, TIME};
use super::{ZIP_MAGIC, times};
use crate::error::at;
use crate::file::Scratch;
use crate::numpy::view::View;
use crate::{Error, Problem, file, numpy};

/// What a seed file holds.
#[derive(Debug, Clone, PartialEq)]
pub struct SeedFile {
    /// The seeds' node numbers, as `i64`. Pairs have a row each.
    pub nodes: Tensor,
    /// A time for each, if the file has them.
    pub times: Option<Tensor>,
    /// The [kind](super::Kinds) of the times, if they are dates or durations in nanoseconds.
    pub time_kind: Option<Name>,
    /// Warnings for the user about data that was skipped.
    pub notes: Vec<Message>,
}

/// Reads seeds from a text, `.npy` or `.npz` file, for a graph of `count` nodes. If the nodes have `labels`, the file
/// must identify them by label.
pub fn read_seeds(path: &Path, count: usize, labels: Option<&Tensor>) -> Result<SeedFile, Error> {
    at(path, || {
        let bytes = file::read(path)?;
        let nodes = Lookup::new(count, labels)?;
        let mut notes = Vec::new();
        let scratch = Scratch::in_memory();
        let (seeds, times) = if bytes.starts_with(numpy::header::MAGIC) {
            (nodes.array(&numpy::array::decode(&View::parse(&bytes)?)?)?, None)
        } else if bytes.starts_with(ZIP_MAGIC) {
            let arrays = super::decode_npz(&bytes, &scratch)?;
            let find = |names| names::find(arrays.iter().map(|(name, _)| name.as_bytes()), names);
            let seeds = find(NODE).or((arrays.len() == 1).then_some(0));
            let seeds = seeds.ok_or_else(|| Problem::invalid("it has no array \"seeds\""))?;
            let times = find(TIME);
            let unused = arrays.iter().enumerate().filter(|&(at, _)| at != seeds && Some(at) != times);
            notes.extend(unused.map(|(_, (name, _))| format!("array {name:?} {NOT_USED}").into()));
            let times = times.map(|times| read_times(&arrays[times].1, &scratch)).transpose()?;
            (nodes.array(&numpy::array::decode(&arrays[seeds].1)?)?, times)
        } else {
            from_text(&bytes, &nodes, &mut notes)?
        };
        let (times, time_kind) = times.map_or((None, None), |(times, kind)| (Some(times), kind.map(Name::from)));
        let notes = notes.into_iter().map(|note| message![format!("{}: ", path.display()), note]).collect();
        Ok(SeedFile { nodes: Tensor::vector(seeds), times, time_kind, notes })
    })
}

/// Times, with their kind unless they are plain numbers.
type Times = (Tensor, Option<&'static str>);

fn read_times(array: &View, scratch: &Scratch) -> Result<Times, Problem> {
    match array.time_code.as_deref().filter(|_| !array.shape.is_empty()) {
        Some(code) => Ok((decoded(array, scratch)?, Some(times::numpy_kind(code)))),
        None => Ok((numpy::array::decode(array)?, None)),
    }
}

/// Maps the ids in a seed file to node numbers.
pub struct Lookup<'a> {
    count: usize,
    integers: Option<HashMap<i64, i64>>,
    texts: Option<HashMap<&'a [u8], i64>>,
}

pub const NOT_USED: &str = "was left out, since it holds neither the seeds nor their times";
const UNKNOWN: &str = "is not a node of the graph";

fn index_by_label<K: Eq + Hash>(labels: impl ExactSizeIterator<Item = K>) -> HashMap<K, i64> {
    let mut numbers = HashMap::default();
    memory::reserve_map(&mut numbers, labels.len());
    numbers.extend(labels.zip(0..));
    numbers
}

impl<'a> Lookup<'a> {
    pub fn new(count: usize, labels: Option<&'a Tensor>) -> Result<Self, Problem> {
        let texts = labels.and_then(Tensor::strings).map(|all| index_by_label(all.iter().map(|text| &**text)));
        let integers = labels.filter(|_| texts.is_none()).map(|labels| integer_ids(labels, 0)).transpose()?;
        Ok(Self { count, integers: integers.map(|all| index_by_label(all.into_iter())), texts })
    }

    fn by_integer(&self, id: i64) -> Result<i64, String> {
        match (&self.integers, &self.texts) {
            (Some(labels), _) => labels.get(&id).copied().ok_or_else(|| UNKNOWN.into()),
            (_, Some(_)) => self.by_text(id.to_string().as_bytes(), WHITESPACE),
            _ if (0..self.count as i64).contains(&id) => Ok(id),
            _ => Err(format!("{UNKNOWN}, whose {} nodes are numbered from 0", self.count)),
        }
    }

    fn by_text(&self, id: &[u8], separator: u8) -> Result<i64, String> {
        match &self.texts {
            Some(labels) => labels.get(id).copied().ok_or_else(|| UNKNOWN.into()),
            None => self.by_integer(parse_id(id, separator)?),
        }
    }

    /// An array of ids, or a mask over all nodes.
    fn array(&self, array: &Tensor) -> Result<Vec<i64>, Problem> {
        let shape = array.shape();
        if shape.iter().filter(|&&size| size > 1).count() > 1 {
            return Err(Problem::invalid(format!("seeds must be a list, but have shape {shape:?}")));
        }
        if array.dtype() == DType::Bool && array.len() == self.count {
            return Ok((0..).zip(array.bytes()).filter(|(_, set)| **set != 0).map(|(node, _)| node).collect());
        }
        self.ids(array)
    }

    /// The node of each id in an array of any shape.
    pub fn ids(&self, array: &Tensor) -> Result<Vec<i64>, Problem> {
        let mut nodes = memory::with_capacity(array.len());
        let mut unknown = None;
        self.for_each(array, |node| match node {
            Ok(node) if unknown.is_none() => nodes.push(node),
            other => unknown = unknown.take().or(other.err()),
        })?;
        let Some((id, reason)) = unknown else { return Ok(nodes) };
        Err(Problem::invalid(format!("seed {id}, at index {}, {reason}", nodes.len())))
    }

    /// Calls `visit` with each id's node.
    pub fn for_each(&self, array: &Tensor, mut visit: impl FnMut(Found)) -> Result<(), Problem> {
        match array.strings() {
            Some(ids) => {
                ids.iter().for_each(|id| visit(self.by_text(id, WHITESPACE).map_err(|e| (quote_field(id), e))))
            }
            None => integer_ids(array, 0)?
                .into_iter()
                .for_each(|id| visit(self.by_integer(id).map_err(|e| (id.to_string(), e)))),
        }
        Ok(())
    }
}

/// A node's number, or else an id and why it has none.
pub type Found = Result<i64, (String, String)>;

/// The columns of the seeds and their times, according to the header.
struct Header {
    separator: u8,
    width: usize,
    seed: usize,
    time: Option<usize>,
}

struct Reader<'a> {
    nodes: &'a Lookup<'a>,
    header: Option<Header>,
    seeds: Vec<i64>,
    /// The first time decides whether all are dates.
    times: Option<(Column, bool)>,
    /// The error from parsing as seeds the first line that was skipped as a title. Reported if it proves not to be one.
    title_error: Option<Problem>,
    /// The first line that has several seeds.
    first_multi_seed_line: Option<usize>,
    /// The number of lines that have seeds.
    rows: usize,
    notes: &'a mut Vec<Message>,
}

fn from_text(file: &[u8], nodes: &Lookup, notes: &mut Vec<Message>) -> Result<(Vec<i64>, Option<Times>), Problem> {
    let mut reader = Reader {
        nodes,
        header: None,
        seeds: Vec::new(),
        times: None,
        title_error: None,
        first_multi_seed_line: None,
        rows: 0,
        notes,
    };
    let mut line = 0;
    for_each_block(file, &mut |_, _| (), |mut block| {
        while let Some(text) = take_line(&mut block) {
            line += 1;
            reader.row(text, line)?;
        }
        Ok(ControlFlow::Continue(()))
    })?;
    if reader.seeds.is_empty() {
        return Err(reader.title_error.unwrap_or_else(|| Problem::invalid("it holds no seeds")));
    }
    let Some((mut column, are_dates)) = reader.times else { return Ok((reader.seeds, None)) };
    if let Some((line, reason)) = column.bad_date {
        return Err(at_line(line, reason));
    }
    column.check_decimal_marks()?;
    Ok((reader.seeds, Some((column.take(), are_dates.then_some(times::DATES)))))
}

impl Reader<'_> {
    fn row(&mut self, text: &[u8], line: usize) -> Result<(), Problem> {
        let nodes = self.nodes;
        let mut fields = Fields::new();
        let node = |id: &[u8], separator| {
            nodes
                .by_text(id, separator)
                .map_err(|reason| at_line(line, format_args!("seed {} {reason}", quote_field(id))))
        };
        // A label may look like a comment, or hold a separator.
        let is_label = nodes.texts.as_ref().is_some_and(|labels| labels.contains_key(text.trim_ascii()));
        let is_comment = comment(text).is_some() && !self.starts_with_label(text);
        if !is_label && (is_comment || text.iter().all(|byte| b" \t,;".contains(byte))) {
            return Ok(());
        }
        if let Some(Header { separator, width: width @ 2.., seed, time }) = &mut self.header {
            split(text, *separator, &mut fields).map_err(|reason| at_line(line, reason))?;
            if fields.len() > *width {
                return Err(at_line(line, format_args!("it has {} fields, but the header has {width}", fields.len())));
            }
            let field = |position: usize| fields.get(position).map_or(&[][..], |field| field);
            memory::push(&mut self.seeds, node(field(*seed), *separator)?);
            let Some(time) = time.map(field) else { return Ok(()) };
            let (column, _) = self.times.get_or_insert_with(|| {
                let is_date = times::looks_like_date(time);
                let content = if is_date { Content::Times(times::DATES) } else { Content::Numbers };
                (Column::new("time".into(), *separator, content), is_date)
            });
            return column.push(time, line);
        }
        let text = text.trim_ascii();
        let list = text.strip_prefix(b"[").and_then(|list| list.strip_suffix(b"]")).unwrap_or(text);
        let separator = SEPARATORS.into_iter().find(|separator| list.contains(separator)).unwrap_or(WHITESPACE);
        if is_label {
            fields.push(text.into());
        } else {
            split(list, separator, &mut fields).map_err(|reason| at_line(line, reason))?;
        }
        let ids = || fields.iter().map(|field| &**field);
        let found: Result<Vec<_>, _> = ids().filter(|id| !id.is_empty()).map(|id| node(id, separator)).collect();
        match found {
            Ok(found) if found.is_empty() => {}
            Ok(found) => {
                // With string ids, a skipped line may be a mistyped seed. It counts as a title only above a header.
                if let Some(error) = self.title_error.take().filter(|_| nodes.texts.is_some()) {
                    return Err(error);
                }
                self.first_multi_seed_line = self.first_multi_seed_line.or((found.len() > 1).then_some(line));
                self.rows += 1;
                memory::extend(&mut self.seeds, found);
                if let Some(line) = self.first_multi_seed_line.filter(|_| self.rows > 1) {
                    let remedy = "put one seed on each line or all on one, or add a header such as seed,time";
                    return Err(at_line(line, format_args!("these may be seeds or a seed with its data; {remedy}")));
                }
            }
            Err(error) if !self.seeds.is_empty() || ids().next().is_some_and(looks_numeric) => return Err(error),
            Err(error) => match names::find(ids(), NODE).or_else(|| names::find(ids(), SOURCE)) {
                Some(seed) if separator != WHITESPACE || ids().all(is_known_column_name) => {
                    let time = names::find(ids(), TIME);
                    // `node id` is one column name.
                    let width = if separator == WHITESPACE && time.is_none() { 1 } else { fields.len() };
                    let is_used = |at| at == seed || time == Some(at);
                    for (at, title) in ids().take(width).enumerate().filter(|&(at, _)| width > 1 && !is_used(at)) {
                        let name = if title.is_empty() { (at + 1).to_string() } else { quote_field(title) };
                        self.notes.push(format!("column {name} {NOT_USED}").into());
                    }
                    self.header = Some(Header { separator, width, seed, time });
                    self.title_error = None;
                }
                _ => {
                    self.check_title(text, line)?;
                    self.title_error = self.title_error.take().or(Some(error));
                }
            },
        }
        Ok(())
    }

    /// Whether a line that looks like a comment is a row whose first field is a label, such as `#tag,5`.
    fn starts_with_label(&self, text: &[u8]) -> bool {
        let Some(labels) = &self.nodes.texts else { return false };
        let mut fields = Fields::new();
        SEPARATORS.into_iter().any(|separator| {
            split(text, separator, &mut fields).is_ok() && fields.first().is_some_and(|id| labels.contains_key(&**id))
        })
    }

    /// Refuses a title line that consists mostly of seeds, such as `seeds: 1 2`, and warns if it has any.
    fn check_title(&mut self, text: &[u8], line: usize) -> Result<(), Problem> {
        let words = || text.split(|byte| b" \t,;:=|\"'[](){}".contains(byte)).filter(|word| !word.is_empty());
        let seeds = words().filter(|word| self.nodes.by_text(word, WHITESPACE).is_ok()).count();
        if 2 * seeds > words().count() {
            return Err(at_line(line, "this may be a title or seeds; put # before a title, or leave only the ids"));
        }
        if seeds > 0 && self.title_error.is_none() {
            self.notes.push(format!("line {line}, {}, was taken for a title", quote_field(text)).into());
        }
        Ok(())
    }
}

fn looks_numeric(field: &[u8]) -> bool {
    is_number(field) || field.first().is_some_and(u8::is_ascii_digit)
}

fn is_known_column_name(word: &[u8]) -> bool {
    [NODE, SOURCE, TIME].into_iter().any(|names| names::find([word], names).is_some())
}
