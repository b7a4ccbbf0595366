//! Matrix Market's coordinate format. Row and column 1 are node 0, as in SciPy's `mmread`.

use tensorcell_ir::{Tensor, memory};

use super::blocks::take_line;
use super::fields::{WHITESPACE, at_line, comment, parse_integer, split};
use super::rows::{self, Rows};
use super::sample::{MAX_COLUMNS, SAMPLE_ROWS};
use super::table::{Table, column_name};
use crate::Problem;
use crate::graphs::{GraphFile, NodeIds, OnProgress, ids};

/// The banner and the size line of a Matrix Market file.
pub struct Banner {
    table: Table,
    shape: [usize; 2],
    entries: usize,
    /// For a symmetric (1) or skew-symmetric (-1) matrix, the factor from entry (i, j) to the implied entry (j, i).
    mirror: Option<i8>,
}

impl Banner {
    /// `None` for a file in another format.
    pub fn parse(mut block: &[u8]) -> Result<Option<Self>, Problem> {
        let mut lines =
            (1..).zip(std::iter::from_fn(|| take_line(&mut block))).filter(|(_, text)| !text.trim_ascii().is_empty());
        let Some((line, first)) = lines.next() else { return Ok(None) };
        let first = String::from_utf8_lossy(first).to_lowercase();
        let words = Vec::from_iter(first.trim_start_matches(['%', ' ']).split_whitespace());
        let (field, symmetry) = match words[..] {
            ["matrixmarket", "matrix", "coordinate", field @ ("real" | "double" | "integer" | "pattern"), symmetry] => {
                (field, symmetry)
            }
            ["matrixmarket", ..] => {
                return Err(at_line(line, "a graph must be a coordinate matrix of real, integer or pattern entries"));
            }
            _ => return Ok(None),
        };
        let mirror = match symmetry {
            "general" => None,
            "symmetric" | "hermitian" => Some(1),
            "skew-symmetric" => Some(-1),
            other => return Err(at_line(line, format_args!("unknown symmetry {other:?}"))),
        };
        let (line, sizes) = lines.find(|(_, text)| comment(text).is_none()).unwrap_or((line + 1, b""));
        let mut fields = Vec::new();
        split(sizes, WHITESPACE, &mut fields).map_err(|reason| at_line(line, reason))?;
        let sizes: Option<Vec<usize>> = fields.iter().map(|field| parse_integer(field)?.try_into().ok()).collect();
        let Some(&[rows, columns, entries]) = sizes.as_deref() else {
            return Err(at_line(line, "expected the numbers of rows, columns and entries"));
        };
        if mirror.is_some() && rows != columns {
            return Err(at_line(line, format_args!("a {symmetry} matrix must be square")));
        }
        let min_width = if field == "pattern" { 2 } else { 3 };
        // Some `pattern` files have values anyway, which SciPy ignores. Allow for those columns.
        let mut width = min_width;
        for (_, text) in lines.filter(|(_, text)| field == "pattern" && comment(text).is_none()).take(SAMPLE_ROWS) {
            if split(text, WHITESPACE, &mut fields).is_ok() {
                width = width.max(fields.len().min(MAX_COLUMNS));
            }
        }
        let name = |position| if position == 2 { "weight".into() } else { column_name(position) };
        let table = Table {
            separator: WHITESPACE,
            skipped_lines: line,
            width,
            min_width,
            ends: [0, 1],
            columns: (2..width).map(|position| (position, name(position))).collect(),
            ids: NodeIds::Numbers,
            ..Table::default()
        };
        Ok(Some(Self { table, shape: [rows, columns], entries, mirror }))
    }

    /// Reads the entries. Those implied by symmetry come after all the stored ones.
    pub fn read(self, file: &[u8], on_progress: OnProgress) -> Result<GraphFile, Problem> {
        let Rows { mut ends, mut columns, notes, .. } = rows::read(file, &self.table, on_progress)?;
        let declared = self.entries;
        let found = ends[0].low.len();
        if found != declared {
            return Err(at_line(
                self.table.skipped_lines,
                format_args!("{declared} entries are declared, but {found} follow"),
            ));
        }
        for ((ids, count), axis) in ends.iter_mut().zip(self.shape).zip(["row", "column"]) {
            if let Some((at, id)) = (1..).zip(ids.iter()).find(|&(_, id)| id < 1 || id as usize > count) {
                return Err(Problem::invalid(format!(
                    "entry {at} is in {axis} {id}, but {axis}s run from 1 to {count}"
                )));
            }
            for id in &mut ids.low {
                *id = id.wrapping_sub(1);
            }
        }
        if let Some(sign) = self.mirror {
            let [sources, targets] = ends.each_mut().map(|ids| &mut ids.low);
            let mut mirrored = memory::with_capacity(found);
            mirrored.extend((0..found).filter(|&at| sources[at] != targets[at]));
            memory::reserve(sources, mirrored.len());
            memory::reserve(targets, mirrored.len());
            for &at in &mirrored {
                sources.push(targets[at]);
                targets.push(sources[at]);
            }
            for (_, values) in &mut columns {
                *values = match values.values::<i64>() {
                    Ok(all) => with_mirrored(&all, &mirrored, |value| value.saturating_mul(sign.into())),
                    Err(_) => with_mirrored(&values.values::<f64>()?, &mirrored, |value| value * f64::from(sign)),
                };
            }
        }
        Ok(GraphFile { notes, ..GraphFile::matrix(self.shape, ids::pairs(ends), columns)? })
    }
}

fn with_mirrored<T: tensorcell_ir::Element>(values: &[T], positions: &[usize], mirror: impl Fn(T) -> T) -> Tensor {
    Tensor::vector(memory::collect(values.iter().copied().chain(positions.iter().map(|&at| mirror(values[at])))))
}
