//! Layered (Sugiyama-style) layout of an acyclic graph: boxes in rows, with edges running down between them.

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

/// An item, or a dummy node where an edge passes through a row.
#[derive(Clone, Default)]
struct Slot {
    row: usize,
    width: f32,
    centre: f32,
    /// The connected slots in the row above and in the row below. Each comes with the offset from its centre at which
    /// this slot would make the edge vertical.
    links: [Vec<(usize, f32)>; 2],
}

/// Assigns rows: each item is below its sources, and as close to its consumers as that allows.
fn rows_of(items: &[Item<'_>]) -> Vec<usize> {
    let mut rows = Vec::<usize>::new();
    for item in items {
        rows.push(item.sources.iter().map(|&source| rows[source] + 1).max().unwrap_or(0));
    }
    let mut first_consumer = vec![None; items.len()];
    for (index, item) in items.iter().enumerate().rev() {
        rows[index] = first_consumer[index].map_or(rows[index], |row| row - 1);
        for &source in item.sources {
            first_consumer[source] =
                Some(first_consumer[source].map_or(rows[index], |row: usize| row.min(rows[index])));
        }
    }
    rows
}

/// Moves each slot of a row towards the mean position of its links (the barycentre), without overlaps. `direction` is 0
/// for the links above, and 1 for those below.
fn align(row: &mut [usize], slots: &mut [Slot], direction: usize) {
    for &slot in row.iter() {
        let links = &slots[slot].links[direction];
        if !links.is_empty() {
            slots[slot].centre =
                links.iter().map(|&(link, offset)| slots[link].centre + offset).sum::<f32>() / links.len() as f32;
        }
    }
    row.sort_by(|&a, &b| slots[a].centre.total_cmp(&slots[b].centre));
    // Overlapping slots merge into a block, which moves by the mean of their preferred shifts.
    let mut blocks = Vec::<(f32, usize)>::new();
    let mut offsets = Vec::new();
    let mut end = 0.;
    for &slot in row.iter() {
        let offset = end + slots[slot].width / 2.;
        end += slots[slot].width + GAP;
        offsets.push(offset);
        let mut sum = slots[slot].centre - offset;
        let mut count = 1;
        while let Some(last) = blocks.pop_if(|last| last.0 / last.1 as f32 > sum / count as f32) {
            sum += last.0;
            count += last.1;
        }
        blocks.push((sum, count));
    }
    let shifts = blocks.into_iter().flat_map(|(sum, count)| std::iter::repeat_n(sum / count as f32, count));
    for ((&slot, offset), shift) in row.iter().zip(offsets).zip(shifts) {
        slots[slot].centre = offset + shift;
    }
}

pub(super) fn lay_out(items: &[Item<'_>]) -> Layout {
    let slot = |(item, row): (&Item<'_>, usize)| Slot { row, width: item.width, ..Slot::default() };
    let mut slots = Vec::from_iter(items.iter().zip(rows_of(items)).map(slot));
    // All edges from one item share one chain of dummy nodes.
    let mut chains = Vec::from_iter((0..items.len()).map(|index| vec![index]));
    let mut routes = Vec::new();
    for (index, item) in items.iter().enumerate() {
        for (port, &source) in item.sources.iter().enumerate() {
            let top = slots[source].row;
            let chain = &mut chains[source];
            let length = slots[index].row - top;
            let link = |slots: &mut [Slot], above: usize, below: usize, offset: f32| {
                slots[above].links[1].push((below, offset));
                slots[below].links[0].push((above, -offset));
            };
            while chain.len() < length {
                let above = chain[chain.len() - 1];
                let below = slots.len();
                slots.push(Slot { row: top + chain.len(), ..Slot::default() });
                link(&mut slots, above, below, 0.);
                chain.push(below);
            }
            let port = (port + 1) as f32 / (item.sources.len() + 1) as f32;
            link(&mut slots, chain[length - 1], index, (port - 0.5) * item.width);
            routes.push((source, length, index, port));
        }
    }
    let mut rows = vec![Vec::new(); slots.iter().map(|slot| slot.row + 1).max().unwrap_or(0)];
    for (index, slot) in slots.iter().enumerate() {
        rows[slot.row].push(index);
    }
    for _ in 0..SWEEPS {
        for row in &mut rows {
            align(row, &mut slots, 0);
        }
        for row in rows.iter_mut().rev() {
            align(row, &mut slots, 1);
        }
    }

    let left = slots.iter().map(|slot| slot.centre - slot.width / 2.).fold(f32::MAX, f32::min) - GAP;
    let width = slots.iter().map(|slot| slot.centre + slot.width / 2. - left + GAP).fold(0., f32::max);
    let mut tops = vec![GAP];
    for row in &rows {
        let height = row.iter().filter_map(|&slot| items.get(slot)).map(|item| item.height).fold(0., f32::max);
        tops.push(tops[tops.len() - 1] + height + ROW_GAP);
    }
    let corner = |slot: &Slot| [slot.centre - slot.width / 2. - left, tops[slot.row]];
    let edge = |(source, length, consumer, port): (usize, usize, usize, f32)| {
        let mut points = Vec::new();
        for &slot in &chains[source][..length] {
            let x = slots[slot].centre - left;
            let row = slots[slot].row;
            points.push([x, tops[row] + items.get(slot).map_or(0., |item| item.height)]);
            points.push([x, tops[row + 1] - ROW_GAP]);
        }
        let [x, y] = corner(&slots[consumer]);
        points.push([x + port * slots[consumer].width, y]);
        points
    };
    let corners = slots[..items.len()].iter().map(corner).collect();
    let edges = routes.into_iter().map(edge).collect();
    Layout { width, height: tops[rows.len()] - ROW_GAP + GAP, corners, edges }
}
