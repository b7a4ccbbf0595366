//! Numbers text ids in order of appearance.
//!
//! The table of a large graph is not in the cache. So names are looked up in batches, whose reads of memory overlap.

use std::hash::BuildHasher;
use std::hint::black_box;

use bytes::Bytes;
use foldhash::fast::RandomState;
use tensorcell_ir::{Tensor, memory};

use super::Nodes;
use super::ids::Ids;
use crate::Problem;

const BATCH: usize = 256;
/// A slot holds the place of a record in its low bits, and above them a part of the name's hash.
const PLACE_BITS: u32 = 40;
const PLACE: u64 = (1 << PLACE_BITS) - 1;
/// A record is a node's number, the length of its name, and the name.
const HEAD: usize = 8;

/// Takes the source and the target of each edge in turn.
pub struct Numbering {
    hasher: RandomState,
    /// Probed in order from a name's hash on, and at most half full. Zero is an empty slot.
    slots: Vec<u64>,
    /// The first byte is padding, so that no record is at zero.
    records: Vec<u8>,
    count: usize,
    /// The names that wait, one after the other, and the hash and the end of each.
    text: Vec<u8>,
    waiting: Vec<(u64, usize)>,
    ends: [Ids; 2],
}

impl Default for Numbering {
    fn default() -> Self {
        let (hasher, text, waiting, ends) = Default::default();
        Self { hasher, slots: vec![0; 4 * BATCH], records: vec![0], count: 0, text, waiting, ends }
    }
}

impl Numbering {
    #[inline]
    pub fn push(&mut self, edge: [&[u8]; 2]) {
        for name in edge {
            self.text.extend_from_slice(name);
            self.waiting.push((self.hasher.hash_one(name), self.text.len()));
        }
        if self.waiting.len() == BATCH {
            self.settle();
        }
    }

    fn settle(&mut self) {
        if 2 * (self.count + BATCH) > self.slots.len() {
            self.grow();
        }
        let (mask, mut firsts) = (self.slots.len() - 1, [0; BATCH]);
        firsts.iter_mut().zip(&self.waiting).for_each(|(first, &(hash, _))| *first = self.slots[hash as usize & mask]);
        // Only to bring the records into the cache.
        let touch = |sum: u8, &slot: &u64| {
            let place = (slot & PLACE) as usize;
            sum ^ self.records[place] ^ self.records.get(place + 3 * HEAD).unwrap_or(&0)
        };
        black_box(firsts.iter().fold(0, touch));
        memory::reserve(&mut self.records, self.text.len() + HEAD * BATCH);
        self.ends.iter_mut().for_each(|ids| memory::reserve(&mut ids.low, BATCH));
        let mut start = 0;
        for (index, &(hash, end)) in self.waiting.iter().enumerate() {
            let (name, mut at) = (&self.text[std::mem::replace(&mut start, end)..end], hash as usize & mask);
            let number = loop {
                let slot = self.slots[at];
                if slot == 0 {
                    self.slots[at] = hash & !PLACE | self.records.len() as u64;
                    self.records
                        .extend_from_slice([self.count as u32, name.len() as u32].map(u32::to_le_bytes).as_flattened());
                    self.records.extend_from_slice(name);
                    self.count += 1;
                    break self.count as u32 - 1;
                }
                if (slot ^ hash) & !PLACE == 0
                    && let (number, known) = record(&self.records, (slot & PLACE) as usize)
                    && known == name
                {
                    break number;
                }
                at = (at + 1) & mask;
            };
            self.ends[index % 2].low.push(number);
        }
        self.text.clear();
        self.waiting.clear();
    }

    /// Whether a name has been pushed.
    pub fn contains(&mut self, name: &[u8]) -> bool {
        self.settle();
        let mask = self.slots.len() - 1;
        let start = self.hasher.hash_one(name) as usize & mask;
        let slots = (start..).map(|at| self.slots[at & mask]);
        slots.take_while(|&slot| slot != 0).any(|slot| record(&self.records, (slot & PLACE) as usize).1 == name)
    }

    fn grow(&mut self) {
        let mut slots = memory::zeroed(2 * self.slots.len());
        let mask = slots.len() - 1;
        for (place, name) in names(&self.records) {
            let hash = self.hasher.hash_one(name);
            let mut at = hash as usize & mask;
            while slots[at] != 0 {
                at = (at + 1) & mask;
            }
            slots[at] = hash & !PLACE | place as u64;
        }
        self.slots = slots;
    }

    /// The nodes with their labels, and the ends of the edges.
    pub fn finish(mut self) -> Result<(Nodes, [Ids; 2]), Problem> {
        self.settle();
        drop(self.slots);
        let (count, records) = (self.count, Bytes::from(self.records));
        let mut labels = memory::with_capacity(count);
        labels.extend(names(&records).map(|(_, name)| records.slice_ref(name)));
        Ok((Nodes { count, labels: Some(Tensor::from_strings(&[count], labels)?), ..Nodes::default() }, self.ends))
    }
}

#[inline]
fn record(records: &[u8], place: usize) -> (u32, &[u8]) {
    let (head, rest) = records[place..].split_first_chunk::<HEAD>().expect("a record has a head");
    let head = u64::from_le_bytes(*head);
    (head as u32, &rest[..(head >> 32) as usize])
}

/// Each name with its place, in order of their numbers.
fn names(records: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut next = 1;
    std::iter::from_fn(move || {
        let (place, (_, name)) = (next, (next < records.len()).then(|| record(records, next))?);
        next += HEAD + name.len();
        Some((place, name))
    })
}
