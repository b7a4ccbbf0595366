//! Edges in Parquet files, read one chunk of rows at a time. The endpoints are found by name, as in a text file.

mod column;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};
use parquet::schema::types::SchemaDescriptor;
use tensorcell_base::{Setting, message};
use tensorcell_ir::memory::OutOfMemory;
use tensorcell_ir::{Name, Tensor};

use self::column::{Chunk, Meaning, Reader};
use super::schema::Content;
use super::sink::Sink;
use super::text::column::date;
use super::text::endpoints::endpoints_by_name;
use super::text::sample::{MAX_COLUMNS, Row, SAMPLE_ROWS};
use super::titles::Titles;
use super::{Hints, OnProgress, times};
use crate::Problem;
use crate::numpy::MAX_RATIO;

const CHUNK_ROWS: usize = 1 << 14;
/// Guards against decompression bombs: a file may have this many rows, plus [`MAX_RATIO`] for each of its bytes.
const MAX_ROWS: u64 = 1 << 24;

/// A column at the top level of the file's schema.
struct Field {
    name: Name,
    /// The index of its first leaf column.
    leaf: usize,
    meaning: Meaning,
}

impl From<ParquetError> for Problem {
    fn from(error: ParquetError) -> Self {
        match error.to_string() {
            cause if cause.contains("Disabled feature") || cause.contains("not supported") => Self::invalid(format!(
                "this Parquet file cannot be read ({cause}); save it with snappy, zstd, gzip or lz4 compression"
            )),
            cause => Self::invalid(format!("the Parquet file is damaged or cut short ({cause})")),
        }
    }
}

pub fn read(file: &Bytes, hints: &Hints, sink: &mut Sink, on_progress: OnProgress) -> Result<(), Problem> {
    // The library panics on some damaged pages.
    catch_unwind(AssertUnwindSafe(|| read_rows(file, hints, sink, on_progress))).unwrap_or_else(|panic| {
        match panic.is::<OutOfMemory>() {
            true => resume_unwind(panic),
            false => Err(Problem::invalid("the Parquet file is damaged")),
        }
    })
}

fn read_rows(file: &Bytes, hints: &Hints, sink: &mut Sink, on_progress: OnProgress) -> Result<(), Problem> {
    let reader = SerializedFileReader::new(file.clone())?;
    let groups = reader.metadata().row_groups();
    let total = groups.iter().fold(0, |total: u64, group| total.saturating_add(group.num_rows() as u64));
    let limit = MAX_ROWS + MAX_RATIO * file.len() as u64;
    if total > limit {
        return Err(Problem::invalid(format!("it would inflate past {limit} rows; save it without compression")));
    }
    if total == 0 && !sink.is_first() {
        return Ok(());
    }
    let fields = fields(reader.metadata().file_metadata().schema_descr())?;
    let titles = find_endpoints(&fields, hints, sink)?;
    let positions = titles.ends;
    let ends = positions.map(|position| &fields[position]);
    if total > 0 {
        sink.set_titles(titles)?;
        if let Some(field) = ends.iter().find(|field| !field.meaning.may_be_id()) {
            return Err(Problem::invalid(format!("the ids in column {:?} are neither integers nor text", field.name)));
        }
        if ends.iter().any(|field| field.meaning == Meaning::Text) && !sink.accepts_text() {
            return Ok(());
        }
    }
    sink.evidence.has_tables = true;

    let others = Vec::from_iter((0..fields.len()).filter(|at| !positions.contains(at)).map(|at| &fields[at]));
    let first_group = groups.iter().position(|group| group.num_rows() > 0);
    let first_group = first_group.map(|index| reader.get_row_group(index)).transpose()?;
    let mut declared = Vec::new();
    for field in &others {
        declared.push((field.name.clone(), content(field, first_group.as_deref(), sink)?));
    }
    let slots = sink.columns(&declared)?;
    let mut kept = Vec::from_iter(others.into_iter().zip(slots).filter_map(|(field, slot)| Some((field, slot?))));

    let mut done = 0;
    for (index, group) in groups.iter().enumerate().filter(|(_, group)| group.num_rows() > 0) {
        let end = done + group.num_rows() as usize;
        let group = reader.get_row_group(index)?;
        let open = |field: &Field| Reader::new(&*group, field.leaf, field.meaning);
        let mut id_readers = [open(ends[0])?, open(ends[1])?];
        let mut readers = kept.iter().map(|(field, _)| open(field).map(Some)).collect::<Result<Vec<_>, _>>()?;
        while done < end {
            let len = CHUNK_ROWS.min(end - done);
            let sources = read_ids(&mut id_readers[0], len, done, "source")?;
            let targets = read_ids(&mut id_readers[1], len, done, "target")?;
            sink.push_arrays([&sources, &targets], done)?;
            for (reader, &(_, (slot, content))) in readers.iter_mut().zip(&kept) {
                let Some(chunk) = reader.as_mut().map(|reader| reader.read(len)).transpose()? else { continue };
                match values(chunk, content, done) {
                    Ok(values) => sink.schema.append(slot, &values)?,
                    Err(cause) => {
                        sink.leave_out(slot, cause);
                        *reader = None;
                    }
                }
            }
            done += len;
            sink.scratch.advance(len * size_of::<i64>() * (2 + kept.len()))?;
            on_progress(done as u64, total);
        }
        let mut readers = readers.iter();
        kept.retain(|_| readers.next().is_some_and(Option::is_some));
    }
    Ok(())
}

fn fields(schema: &SchemaDescriptor) -> Result<Vec<Field>, Problem> {
    let starts_field =
        |&leaf: &usize| leaf == 0 || schema.get_column_root_idx(leaf) != schema.get_column_root_idx(leaf - 1);
    let field = |leaf| {
        let root = schema.get_column_root(leaf);
        let meaning = if root.is_primitive() { Meaning::of(&schema.column(leaf)) } else { Meaning::Other };
        Field { name: root.name().into(), leaf, meaning }
    };
    let fields = Vec::from_iter((0..schema.num_columns()).filter(starts_field).map(field));
    if fields.len() > MAX_COLUMNS {
        return Err(Problem::invalid(format!("it has more than the limit of {MAX_COLUMNS} columns")));
    }
    Ok(fields)
}

fn find_endpoints(fields: &[Field], hints: &Hints, sink: &mut Sink) -> Result<Titles, Problem> {
    // Like the empty title in a CSV file of pandas, this name marks its index.
    let title = |field: &Field| if is_pandas_index(field) { Vec::new() } else { field.name.as_bytes().to_vec() };
    let header = Row { line: 0, text: &[], fields: fields.iter().map(|field| title(field).into()).collect() };
    let by_name = Hints { ends: sink.titles.as_ref().and_then(Titles::end_hints), ..hints.clone() };
    let as_before = header.hinted_endpoints(&by_name).filter(|_| hints.ends.is_none());
    let names = Vec::from_iter(fields.iter().map(|field| field.name.as_str()));
    let remedy = || message!["name the source and the target with ", Setting::Endpoints];
    let ends = as_before.map_or_else(|| endpoints_by_name(&header, hints), Ok).map_err(|problem| match hints.ends {
        Some(_) => problem.within(format_args!("among the columns {names:?}")),
        None => {
            Problem::invalid(message![format!("no two of the columns {names:?} look like an edge's ends; "), remedy()])
        }
    })?;
    let titles = Titles::new(sink.file(), Some(fields.iter().map(title).collect()), fields.len(), ends, hints);
    if !titles.are_ends_named && as_before.is_none() && fields.len() > 2 {
        let [source, target] = ends.map(|end| names[end]);
        sink.notes.push(message![format!("edges were taken to run from {source:?} to {target:?}; if not, "), remedy()]);
    }
    Ok(titles)
}

fn is_pandas_index(field: &Field) -> bool {
    field.name.starts_with("__index_level_")
}

/// What a column holds, with a note if it is left out. Whether text is dates is decided by the first value.
fn content(field: &Field, first_group: Option<&dyn RowGroupReader>, sink: &mut Sink) -> Result<Content, Problem> {
    let cause = match (field.meaning, first_group) {
        (Meaning::Null, _) | (Meaning::Text, None) => return Ok(Content::Empty),
        _ if is_pandas_index(field) => "it is the index of a pandas table".into(),
        (Meaning::Time { .. }, _) => return Ok(Content::Times(times::DATES)),
        (Meaning::Other, _) => "it holds neither numbers nor dates".into(),
        (Meaning::Text, Some(group)) => {
            let rows = SAMPLE_ROWS.min(group.metadata().num_rows() as usize);
            let texts = Reader::new(group, field.leaf, field.meaning)?.read(rows)?.values;
            match texts.strings().and_then(<[_]>::first).map(|text| (date(text), times::looks_like_date(text))) {
                Some((Ok(_), _)) => return Ok(Content::Times(times::DATES)),
                Some((Err(cause), true)) => cause,
                _ => "it holds text".into(),
            }
        }
        _ => return Ok(Content::Numbers),
    };
    sink.notes.push(format!("column {:?} was left out, since {cause}", field.name).into());
    Ok(Content::Other)
}

fn read_ids(reader: &mut Reader, len: usize, first: usize, role: &str) -> Result<Tensor, Problem> {
    let chunk = reader.read(len)?;
    match chunk.first_null() {
        Some(at) => Err(Problem::invalid(format!("the {role} at index {} is missing", first + at))),
        None => Ok(chunk.values),
    }
}

/// The values of a column from index `first` on, or why the column must be left out. A missing number is NaN.
fn values(chunk: Chunk, content: Content, first: usize) -> Result<Tensor, String> {
    if content == Content::Numbers {
        return Ok(chunk.with_nans());
    }
    let at = |index: usize, reason: &str| format!("at index {}, {reason}", first + index);
    if let Some(index) = chunk.first_null() {
        return Err(at(index, "a date is missing"));
    }
    if let Some(index) = chunk.first_overflow {
        return Err(at(index, &format!("a date {}", times::OUT_OF_RANGE)));
    }
    let Some(texts) = chunk.values.strings() else { return Ok(chunk.values) };
    let dates = texts.iter().enumerate().map(|(index, text)| date(text).map_err(|reason| at(index, &reason)));
    Ok(Tensor::vector(dates.collect::<Result<Vec<_>, _>>()?))
}
