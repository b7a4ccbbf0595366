//! Matrix Market's coordinate format. Row and column 1 are node 0, as in SciPy's `mmread`.

use tensorcell_ir::Tensor;

use super::blocks::take_line;
use super::fields::{WHITESPACE, at_line, comment, parse_integer, split};
use super::rows;
use super::sample::{MAX_COLUMNS, SAMPLE_ROWS};
use super::table::{Field, Table, column_name};
use crate::Problem;
use crate::graphs::schema::Content;
use crate::graphs::sink::Sink;
use crate::graphs::{NodeIds, OnProgress};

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
        let column = |position| Field { position, name: name(position), content: Content::Numbers, extra_fields: 0 };
        let table = Table {
            separator: WHITESPACE,
            skipped_lines: line,
            width,
            min_width,
            ends: [0, 1],
            columns: (2..width).map(column).collect(),
            ids: NodeIds::Numbers,
            ..Table::default()
        };
        Ok(Some(Self { table, shape: [rows, columns], entries, mirror }))
    }

    /// Reads the entries. Those implied by symmetry come after all the stored ones, so the file is then read twice.
    pub fn read(self, file: &[u8], sink: &mut Sink, on_progress: OnProgress) -> Result<(), Problem> {
        sink.evidence.declare_matrix(self.shape)?;
        let passes = 1 + u64::from(self.mirror.is_some());
        let mut found = 0;
        rows::read(file, &self.table, sink, &mut |done, total| on_progress(done, passes * total), &mut |ends, _| {
            self.number_from_zero(ends, found)?;
            found += ends[0].len();
            Ok(())
        })?;
        let declared = self.entries;
        if found != declared {
            let reason = format!("{declared} entries are declared, but {found} follow");
            return Err(at_line(self.table.skipped_lines, reason));
        }
        let Some(sign) = self.mirror else { return Ok(()) };
        sink.continue_file();
        let mut on_second_pass = |done, total| on_progress(total + done, passes * total);
        rows::read(file, &self.table, sink, &mut on_second_pass, &mut |ends, columns| {
            self.number_from_zero(ends, 0)?;
            let mirrored = Vec::from_iter((0..ends[0].len()).filter(|&at| ends[0][at] != ends[1][at]));
            *ends = [&ends[1], &ends[0]].map(|ids| select(ids, &mirrored, |id| id));
            for values in columns {
                *values = match values.values::<i64>() {
                    Ok(all) => Tensor::vector(select(&all, &mirrored, |value| value.saturating_mul(sign.into()))),
                    Err(_) => {
                        Tensor::vector(select(&values.values::<f64>()?, &mirrored, |value| value * f64::from(sign)))
                    }
                };
            }
            Ok(())
        })
    }

    /// Checks the rows and columns of the entries that follow the first `skipped`, and subtracts one from them.
    fn number_from_zero(&self, ends: &mut [Vec<i64>; 2], skipped: usize) -> Result<(), Problem> {
        for ((ids, count), axis) in ends.iter_mut().zip(self.shape).zip(["row", "column"]) {
            if let Some((at, id)) = (skipped + 1..).zip(ids.iter()).find(|&(_, &id)| id < 1 || id as usize > count) {
                return Err(Problem::invalid(format!(
                    "entry {at} is in {axis} {id}, but {axis}s run from 1 to {count}"
                )));
            }
            ids.iter_mut().for_each(|id| *id -= 1);
        }
        Ok(())
    }
}

fn select<T: Copy>(values: &[T], positions: &[usize], change: impl Fn(T) -> T) -> Vec<T> {
    positions.iter().map(|&at| change(values[at])).collect()
}
