//! Matrix Market's coordinate format. Row and column 1 are node 0, as in SciPy's `mmread`.

use tensorcell_ir::{Tensor, memory};

use super::blocks::take_line;
use super::fields::{BLANKS, at_line, comment, integer, split};
use super::rows::{self, Rows};
use super::sample::{MOST_COLUMNS, SAMPLE};
use super::table::{Table, column_name};
use crate::Problem;
use crate::graphs::{GraphFile, NodeIds, Watcher, ids};

pub struct Banner {
    table: Table,
    shape: [usize; 2],
    entries: usize,
    /// If each entry off the diagonal stands for its mirror image too, the sign of that one's value.
    mirror: Option<i8>,
}

impl Banner {
    /// `None` for a file in another format.
    pub fn of(mut block: &[u8]) -> Result<Option<Self>, Problem> {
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
        let ((line, sizes), mut fields) =
            (lines.find(|(_, text)| comment(text).is_none()).unwrap_or((line + 1, b"")), Vec::new());
        split(sizes, BLANKS, &mut fields).map_err(|fault| at_line(line, fault))?;
        let sizes: Option<Vec<usize>> = fields.iter().map(|field| integer(field)?.try_into().ok()).collect();
        let Some(&[rows, columns, entries]) = sizes.as_deref() else {
            return Err(at_line(line, "expected the numbers of rows, columns and entries"));
        };
        if mirror.is_some() && rows != columns {
            return Err(at_line(line, format_args!("a {symmetry} matrix must be square")));
        }
        let needed = if field == "pattern" { 2 } else { 3 };
        // Some files have values all the same, which SciPy passes over.
        let mut width = needed;
        for (_, text) in lines.filter(|(_, text)| field == "pattern" && comment(text).is_none()).take(SAMPLE) {
            if split(text, BLANKS, &mut fields).is_ok() {
                width = width.max(fields.len().min(MOST_COLUMNS));
            }
        }
        let name = |place| if place == 2 { "weight".into() } else { column_name(place) };
        let table = Table {
            separator: BLANKS,
            skipped: line,
            width,
            needed,
            ends: [0, 1],
            columns: (2..width).map(|place| (place, name(place))).collect(),
            ids: NodeIds::Numbers,
            ..Table::default()
        };
        Ok(Some(Self { table, shape: [rows, columns], entries, mirror }))
    }

    /// Mirror images come after all of the entries.
    pub fn read(self, file: &[u8], watcher: Watcher) -> Result<GraphFile, Problem> {
        let Rows { mut ends, mut columns, notes, .. } = rows::read(file, &self.table, watcher)?;
        let (declared, found) = (self.entries, ends[0].low.len());
        if found != declared {
            return Err(at_line(
                self.table.skipped,
                format_args!("{declared} entries are declared, but {found} follow"),
            ));
        }
        for ((ids, count), axis) in ends.iter_mut().zip(self.shape).zip(["row", "column"]) {
            if let Some((at, id)) = (1..).zip(ids.iter()).find(|&(_, id)| id < 1 || id as usize > count) {
                return Err(Problem::invalid(format!(
                    "entry {at} is in {axis} {id}, but {axis}s run from 1 to {count}"
                )));
            }
            ids.low.iter_mut().for_each(|id| *id = id.wrapping_sub(1));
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
                    Ok(all) => extended(&all, &mirrored, |value| value.saturating_mul(sign.into())),
                    Err(_) => extended(&values.values::<f64>()?, &mirrored, |value| value * f64::from(sign)),
                };
            }
        }
        Ok(GraphFile { notes, ..GraphFile::matrix(self.shape, ids::pairs(ends), columns)? })
    }
}

fn extended<T: tensorcell_ir::Element>(values: &[T], places: &[usize], mirror: impl Fn(T) -> T) -> Tensor {
    Tensor::vector(memory::collect(values.iter().copied().chain(places.iter().map(|&at| mirror(values[at])))))
}
