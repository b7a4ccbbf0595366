//! Interns string ids: each distinct string gets the next node number.
//!
//! A large graph's hash table does not fit in the CPU cache. Names are therefore looked up in batches, so that their
//! cache misses overlap.

use std::hash::BuildHasher;
use std::hint::black_box;

use bytes::Bytes;
use foldhash::fast::RandomState;
use tensorcell_ir::{Tensor, memory};

use super::Nodes;
use super::ids::Ids;
use crate::Problem;

const BATCH: usize = 256;
/// A slot holds a record's offset in its low bits, and the high bits of the name's hash above them.
const OFFSET_BITS: u32 = 40;
const OFFSET_MASK: u64 = (1 << OFFSET_BITS) - 1;
/// A record is a `u32` node number, the name's `u32` length, and then the name.
const RECORD_HEADER: usize = 8;

/// Collects edges between string ids, as pairs of node numbers.
pub struct Interner {
    hasher: RandomState,
    /// An open-addressing table with linear probing, at most half full. Zero marks an empty slot.
    slots: Vec<u64>,
    /// The first byte is padding, so that no record is at zero.
    records: Vec<u8>,
    count: usize,
    /// The names in the current batch, concatenated.
    text: Vec<u8>,
    /// The hash of each of those names, and where it ends in `text`.
    pending: Vec<(u64, usize)>,
    ends: [Ids; 2],
}

impl Default for Interner {
    fn default() -> Self {
        Self {
            hasher: RandomState::default(),
            slots: vec![0; 4 * BATCH],
            records: vec![0],
            count: 0,
            text: Vec::new(),
            pending: Vec::new(),
            ends: Default::default(),
        }
    }
}

impl Interner {
    #[inline]
    pub fn push(&mut self, edge: [&[u8]; 2]) {
        for name in edge {
            self.text.extend_from_slice(name);
            self.pending.push((self.hasher.hash_one(name), self.text.len()));
        }
        if self.pending.len() == BATCH {
            self.flush();
        }
    }

    /// Looks up or inserts every name in the batch.
    fn flush(&mut self) {
        if 2 * (self.count + BATCH) > self.slots.len() {
            self.grow();
        }
        let mask = self.slots.len() - 1;
        let mut first_slots = [0; BATCH];
        for (first, &(hash, _)) in first_slots.iter_mut().zip(&self.pending) {
            *first = self.slots[hash as usize & mask];
        }
        // Prefetch the records: the result is unused.
        let touch = |sum: u8, &slot: &u64| {
            let offset = (slot & OFFSET_MASK) as usize;
            sum ^ self.records[offset] ^ self.records.get(offset + 3 * RECORD_HEADER).unwrap_or(&0)
        };
        black_box(first_slots.iter().fold(0, touch));
        memory::reserve(&mut self.records, self.text.len() + RECORD_HEADER * BATCH);
        for ids in &mut self.ends {
            memory::reserve(&mut ids.low, BATCH);
        }
        let mut start = 0;
        for (index, &(hash, end)) in self.pending.iter().enumerate() {
            let name = &self.text[start..end];
            start = end;
            let mut at = hash as usize & mask;
            let number = loop {
                let slot = self.slots[at];
                if slot == 0 {
                    self.slots[at] = hash & !OFFSET_MASK | self.records.len() as u64;
                    self.records
                        .extend_from_slice([self.count as u32, name.len() as u32].map(u32::to_le_bytes).as_flattened());
                    self.records.extend_from_slice(name);
                    self.count += 1;
                    break self.count as u32 - 1;
                }
                if (slot ^ hash) & !OFFSET_MASK == 0
                    && let (number, known) = record(&self.records, (slot & OFFSET_MASK) as usize)
                    && known == name
                {
                    break number;
                }
                at = (at + 1) & mask;
            };
            self.ends[index % 2].low.push(number);
        }
        self.text.clear();
        self.pending.clear();
    }

    /// Whether a name has been pushed.
    pub fn contains(&mut self, name: &[u8]) -> bool {
        self.flush();
        let mask = self.slots.len() - 1;
        let start = self.hasher.hash_one(name) as usize & mask;
        let slots = (start..).map(|at| self.slots[at & mask]);
        slots.take_while(|&slot| slot != 0).any(|slot| record(&self.records, (slot & OFFSET_MASK) as usize).1 == name)
    }

    fn grow(&mut self) {
        let mut slots = memory::zeroed(2 * self.slots.len());
        let mask = slots.len() - 1;
        for (offset, name) in names(&self.records) {
            let hash = self.hasher.hash_one(name);
            let mut at = hash as usize & mask;
            while slots[at] != 0 {
                at = (at + 1) & mask;
            }
            slots[at] = hash & !OFFSET_MASK | offset as u64;
        }
        self.slots = slots;
    }

    /// Returns the nodes with their labels, and the sources and targets of the edges.
    pub fn finish(mut self) -> Result<(Nodes, [Ids; 2]), Problem> {
        self.flush();
        drop(self.slots);
        let count = self.count;
        let records = Bytes::from(self.records);
        let mut labels = memory::with_capacity(count);
        labels.extend(names(&records).map(|(_, name)| records.slice_ref(name)));
        Ok((Nodes { count, labels: Some(Tensor::from_strings(&[count], labels)?), ..Nodes::default() }, self.ends))
    }
}

#[inline]
fn record(records: &[u8], offset: usize) -> (u32, &[u8]) {
    let (header, rest) = records[offset..].split_first_chunk::<RECORD_HEADER>().expect("a record has a header");
    let header = u64::from_le_bytes(*header);
    (header as u32, &rest[..(header >> 32) as usize])
}

/// Each record's offset and name, in order of node number.
fn names(records: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut next = 1;
    std::iter::from_fn(move || {
        if next >= records.len() {
            return None;
        }
        let offset = next;
        let (_, name) = record(records, offset);
        next += RECORD_HEADER + name.len();
        Some((offset, name))
    })
}
