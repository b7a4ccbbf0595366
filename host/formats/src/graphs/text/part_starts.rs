//! Checks, once all files of a graph with text ids are read, that the first rows which were read as edges are not
//! headers with unfamiliar names.

use std::path::Path;

use foldhash::{HashMap, HashSet};
use tensorcell_base::{Message, Setting, message};

use super::ambiguous_row::with_header_remedy;
use super::fields::at_line;
use super::first_row::MIN_EVIDENCE;
use crate::error::at;
use crate::file::Scratch;
use crate::graphs::sink::Sink;
use crate::{Error, Problem};

/// A file's first row, which has only words and was read as an edge.
pub struct PartStart {
    pub file: String,
    pub line: usize,
    /// The row, quoted for a message.
    pub text: String,
    /// The number of its edge.
    pub edge: usize,
    /// The last file before it that has a header.
    pub file_with_header: Option<String>,
}

pub enum Verdict {
    Edges,
    /// Every file starts with the same header, and must be read again. It comes with a note.
    Headers(Message),
}

/// How the first rows compare with all other rows.
struct Counts {
    /// For each first row, whether its ids occur in none of the others.
    is_apart: Vec<bool>,
    /// For each first row, the index of the earliest that has the same ids.
    earliest: Vec<usize>,
    others: usize,
    /// The number of other rows whose ids occur only once.
    isolated: usize,
}

pub fn check(sink: &mut Sink, files_with_edges: usize) -> Result<Verdict, Error> {
    let starts = std::mem::take(&mut sink.part_starts);
    // The first file's row has been checked on its own.
    let (Some(names), Some(last)) = (&sink.names, starts.last().filter(|last| last.edge > 0)) else {
        return Ok(Verdict::Edges);
    };
    let (nodes, scratch) = (names.len(), sink.scratch);
    let [sources, targets] = &mut sink.ends;
    let Counts { is_apart, earliest, others, isolated } = at(Path::new(&last.file), || {
        sources.inspect_u32(|sources| {
            targets.inspect_u32(|targets| count(&starts, [sources, targets], nodes, scratch))
        })??
    })?;
    let is_same_everywhere = starts.len() == files_with_edges && earliest.iter().all(|&index| index == 0);
    if is_same_everywhere && is_apart[0] && others > 0 && starts.iter().all(|start| start.line == 1) {
        let note = format!("line 1, {}, starts every file and was taken for a header", starts[0].text);
        return Ok(Verdict::Headers(message![note, "; if it is an edge, use ", Setting::Header(false)]));
    }
    let is_suspect = |&index: &usize| {
        let PartStart { edge, file_with_header, .. } = &starts[index];
        let has_evidence = earliest[index] != index || file_with_header.is_some() || others >= MIN_EVIDENCE;
        *edge > 0 && is_apart[index] && has_evidence
    };
    let suspects = Vec::from_iter((0..starts.len()).filter(is_suspect));
    let Some(&index) = suspects.first() else { return Ok(Verdict::Edges) };
    let PartStart { file, line, text, file_with_header, .. } = &starts[index];
    // In a graph with many isolated edges, some files start with one by chance.
    if suspects.len() as f64 * (others as f64) < (MIN_EVIDENCE * starts.len()) as f64 * isolated as f64 {
        let note = format!("line {line}, {text}, was taken for an edge, though its ids are new");
        sink.start_file(file.clone());
        sink.notes.push(format!("{note}; if it is a header, give all files the same one").into());
        sink.end_file();
        return Ok(Verdict::Edges);
    }
    let doubt = format!("{text} may be a header or an edge, since");
    let reason = match file_with_header {
        Some(other) => {
            format!("{doubt} its ids are new and {other} has another header; give all files the same header").into()
        }
        None if earliest[index] != index => {
            with_header_remedy(&format!("{doubt} {} starts with it too", starts[earliest[index]].file))
        }
        None => message![
            format!("{doubt} no other row has its ids; give all files the same header, or use "),
            Setting::Header(false)
        ],
    };
    at(Path::new(file), || Err(at_line(*line, reason)))
}

fn count(starts: &[PartStart], ends: [&[[u8; 4]]; 2], nodes: usize, scratch: &Scratch) -> Result<Counts, Problem> {
    let edge = |edge: usize| ends.map(|nodes| u32::from_le_bytes(nodes[edge]) as usize);
    let first_edges = HashSet::from_iter(starts.iter().map(|start| start.edge));
    let others = || (0..ends[0].len()).filter(|number| !first_edges.contains(number)).map(edge);
    let mut degrees = scratch.table::<u8>(nodes)?;
    for node in others().flatten() {
        degrees[node] = degrees[node].saturating_add(1);
    }
    let both_have = |ends: [usize; 2], degree: u8| ends.iter().all(|&node| degrees[node] == degree);
    let mut seen = HashMap::default();
    Ok(Counts {
        is_apart: starts.iter().map(|start| both_have(edge(start.edge), 0)).collect(),
        earliest: starts.iter().enumerate().map(|(index, it)| *seen.entry(edge(it.edge)).or_insert(index)).collect(),
        others: ends[0].len() - starts.len(),
        isolated: others().filter(|&ends| both_have(ends, 1)).count(),
    })
}
