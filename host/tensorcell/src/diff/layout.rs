//! Places the boxes of an acyclic graph in rows, with edges running down between them.

const ROW_GAP: f32 = 26.;
const GAP: f32 = 14.;
const SWEEPS: usize = 5;

pub(super) struct Item<'a> {
    pub width: f32,
    pub height: f32,
    /// Earlier items.
    pub sources: &'a [usize],
}

pub(super) struct Layout {
    pub width: f32,
    pub height: f32,
    /// The top left corner of each item.
    pub corners: Vec<[f32; 2]>,
    /// The points of each edge. It runs straight down from the first to the second, bends to the third, and so on.
    pub edges: Vec<Vec<[f32; 2]>>,
}

/// An item, or a gap in a row through which an edge passes.
#[derive(Clone, Default)]
struct Slot {
    row: usize,
    width: f32,
    centre: f32,
    /// The slots that it is tied to, in the rows above and below, each with how far from its centre.
    ties: [Vec<(usize, f32)>; 2],
}

/// Each item lies below its sources, and as near to its readers as that allows.
fn rows_of(items: &[Item<'_>]) -> Vec<usize> {
    let mut rows = Vec::<usize>::new();
    for item in items {
        rows.push(item.sources.iter().map(|&source| rows[source] + 1).max().unwrap_or(0));
    }
    let mut first_reader = vec![None; items.len()];
    for (index, item) in items.iter().enumerate().rev() {
        rows[index] = first_reader[index].map_or(rows[index], |row| row - 1);
        for &source in item.sources {
            first_reader[source] = Some(first_reader[source].map_or(rows[index], |row: usize| row.min(rows[index])));
        }
    }
    rows
}

/// Moves a row's slots as near to the middle of their ties as they can be without overlapping.
fn align(row: &mut [usize], slots: &mut [Slot], direction: usize) {
    for &slot in row.iter() {
        let ties = &slots[slot].ties[direction];
        if !ties.is_empty() {
            slots[slot].centre =
                ties.iter().map(|&(tie, offset)| slots[tie].centre + offset).sum::<f32>() / ties.len() as f32;
        }
    }
    row.sort_by(|&a, &b| slots[a].centre.total_cmp(&slots[b].centre));
    // Slots that collide form a block, which shifts by the mean of their wishes.
    let (mut blocks, mut offsets, mut end) = (Vec::<(f32, usize)>::new(), Vec::new(), 0.);
    for &slot in row.iter() {
        let offset = end + slots[slot].width / 2.;
        end += slots[slot].width + GAP;
        offsets.push(offset);
        let (mut sum, mut count) = (slots[slot].centre - offset, 1);
        while let Some(last) = blocks.pop_if(|last| last.0 / last.1 as f32 > sum / count as f32) {
            (sum, count) = (sum + last.0, count + last.1);
        }
        blocks.push((sum, count));
    }
    let shifts = blocks.into_iter().flat_map(|(sum, count)| std::iter::repeat_n(sum / count as f32, count));
    row.iter().zip(offsets).zip(shifts).for_each(|((&slot, offset), shift)| slots[slot].centre = offset + shift);
}

pub(super) fn lay_out(items: &[Item<'_>]) -> Layout {
    let slot = |(item, row): (&Item<'_>, usize)| Slot { row, width: item.width, ..Slot::default() };
    let mut slots = Vec::from_iter(items.iter().zip(rows_of(items)).map(slot));
    // The edges from one item share their way down.
    let mut trunks = Vec::from_iter((0..items.len()).map(|index| vec![index]));
    let mut routes = Vec::new();
    for (index, item) in items.iter().enumerate() {
        for (port, &source) in item.sources.iter().enumerate() {
            let (top, trunk) = (slots[source].row, &mut trunks[source]);
            let length = slots[index].row - top;
            let tie = |slots: &mut [Slot], above: usize, below: usize, offset: f32| {
                slots[above].ties[1].push((below, offset));
                slots[below].ties[0].push((above, -offset));
            };
            while trunk.len() < length {
                let (above, below) = (trunk[trunk.len() - 1], slots.len());
                slots.push(Slot { row: top + trunk.len(), ..Slot::default() });
                tie(&mut slots, above, below, 0.);
                trunk.push(below);
            }
            let port = (port + 1) as f32 / (item.sources.len() + 1) as f32;
            tie(&mut slots, trunk[length - 1], index, (port - 0.5) * item.width);
            routes.push((source, length, index, port));
        }
    }
    let mut rows = vec![Vec::new(); slots.iter().map(|slot| slot.row + 1).max().unwrap_or(0)];
    slots.iter().enumerate().for_each(|(index, slot)| rows[slot.row].push(index));
    for _ in 0..SWEEPS {
        rows.iter_mut().for_each(|row| align(row, &mut slots, 0));
        rows.iter_mut().rev().for_each(|row| align(row, &mut slots, 1));
    }

    let left = slots.iter().map(|slot| slot.centre - slot.width / 2.).fold(f32::MAX, f32::min) - GAP;
    let width = slots.iter().map(|slot| slot.centre + slot.width / 2. - left + GAP).fold(0., f32::max);
    let mut tops = vec![GAP];
    for row in &rows {
        let height = row.iter().filter_map(|&slot| items.get(slot)).map(|item| item.height).fold(0., f32::max);
        tops.push(tops[tops.len() - 1] + height + ROW_GAP);
    }
    let corner = |slot: &Slot| [slot.centre - slot.width / 2. - left, tops[slot.row]];
    let edge = |(source, length, reader, port): (usize, usize, usize, f32)| {
        let mut points = Vec::new();
        for &slot in &trunks[source][..length] {
            let (x, row) = (slots[slot].centre - left, slots[slot].row);
            points.push([x, tops[row] + items.get(slot).map_or(0., |item| item.height)]);
            points.push([x, tops[row + 1] - ROW_GAP]);
        }
        let [x, y] = corner(&slots[reader]);
        points.push([x + port * slots[reader].width, y]);
        points
    };
    let (corners, edges) = (slots[..items.len()].iter().map(corner).collect(), routes.into_iter().map(edge).collect());
    Layout { width, height: tops[rows.len()] - ROW_GAP + GAP, corners, edges }
}
