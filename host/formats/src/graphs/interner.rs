//! Interns string ids: each distinct string gets the next node number.
//!
//! A large graph's hash table does not fit in the CPU cache. Names are therefore looked up in batches, so that their
//! cache misses overlap.

use std::hash::BuildHasher;
use std::hint::black_box;

use bytes::Bytes;
use foldhash::fast::RandomState;
use tensorcell_ir::{Tensor, memory};

use super::ids::check_node_limit;
use crate::Problem;
use crate::file::{Scratch, Table};

const BATCH: usize = 256;
/// A slot holds a record's offset in its low bits, and the high bits of the name's hash above them.
const OFFSET_BITS: u32 = 40;
const OFFSET_MASK: u64 = (1 << OFFSET_BITS) - 1;
/// A record is a `u32` node number, the name's `u32` length, and then the name.
const RECORD_HEADER: usize = 8;

/// Collects edges between string ids, as pairs of node numbers.
pub struct Interner<'a> {
    scratch: &'a Scratch,
    hasher: RandomState,
    /// An open-addressing table with linear probing, at most half full. Zero marks an empty slot.
    slots: Table<'a, u64>,
    /// The first byte is padding, so that no record is at zero.
    records: Table<'a, u8>,
    /// The bytes of `records` that are in use.
    records_len: usize,
    count: usize,
    /// The names in the current batch, concatenated.
    text: Vec<u8>,
    /// The hash of each of those names, and where it ends in `text`.
    pending: Vec<(u64, usize)>,
    ends: [Vec<u32>; 2],
}

impl<'a> Interner<'a> {
    pub fn new(scratch: &'a Scratch) -> Result<Self, Problem> {
        Ok(Self {
            scratch,
            hasher: RandomState::default(),
            slots: scratch.table(4 * BATCH)?,
            records: scratch.table(1)?,
            records_len: 1,
            count: 0,
            text: Vec::new(),
            pending: Vec::new(),
            ends: Default::default(),
        })
    }

    #[inline]
    pub fn push(&mut self, edge: [&[u8]; 2]) -> Result<(), Problem> {
        for name in edge {
            self.text.extend_from_slice(name);
            self.pending.push((self.hasher.hash_one(name), self.text.len()));
        }
        if self.pending.len() == BATCH { self.flush() } else { Ok(()) }
    }

    /// Looks up or inserts every name in the batch.
    fn flush(&mut self) -> Result<(), Problem> {
        self.reserve()?;
        let slots = &mut *self.slots;
        let records = &mut *self.records;
        let mask = slots.len() - 1;
        let mut first_slots = [0; BATCH];
        for (first, &(hash, _)) in first_slots.iter_mut().zip(&self.pending) {
            *first = slots[hash as usize & mask];
        }
        // Prefetch the records: the result is unused.
        let touch = |sum: u8, &slot: &u64| {
            let offset = (slot & OFFSET_MASK) as usize;
            sum ^ records[offset] ^ records.get(offset + 3 * RECORD_HEADER).unwrap_or(&0)
        };
        black_box(first_slots.iter().fold(0, touch));
        let mut start = 0;
        for (index, &(hash, end)) in self.pending.iter().enumerate() {
            let name = &self.text[start..end];
            start = end;
            let mut at = hash as usize & mask;
            let number = loop {
                let slot = slots[at];
                if slot == 0 {
                    slots[at] = hash & !OFFSET_MASK | self.records_len as u64;
                    let (header, rest) = records[self.records_len..].split_at_mut(RECORD_HEADER);
                    header.copy_from_slice([self.count as u32, name.len() as u32].map(u32::to_le_bytes).as_flattened());
                    rest[..name.len()].copy_from_slice(name);
                    self.records_len += RECORD_HEADER + name.len();
                    self.count += 1;
                    break (self.count - 1) as u32;
                }
                if (slot ^ hash) & !OFFSET_MASK == 0
                    && let (number, known) = record(records, (slot & OFFSET_MASK) as usize)
                    && known == name
                {
                    break number;
                }
                at = (at + 1) & mask;
            };
            self.ends[index % 2].push(number);
        }
        self.text.clear();
        self.pending.clear();
        check_node_limit(self.count)
    }

    /// Removes and returns the sources and the targets of the edges so far.
    pub fn take_edges(&mut self) -> Result<[Vec<u32>; 2], Problem> {
        self.flush()?;
        Ok(std::mem::take(&mut self.ends))
    }

    /// The number of distinct names in the edges that have been taken.
    pub fn len(&self) -> usize {
        self.count
    }

    /// Whether a name is in the edges that have been taken.
    pub fn contains(&self, name: &[u8]) -> bool {
        let mask = self.slots.len() - 1;
        let start = self.hasher.hash_one(name) as usize & mask;
        let slots = (start..).map(|at| self.slots[at & mask]);
        slots.take_while(|&slot| slot != 0).any(|slot| record(&self.records, (slot & OFFSET_MASK) as usize).1 == name)
    }

    /// Makes room for the batch, should all its names be new.
    fn reserve(&mut self) -> Result<(), Problem> {
        let needed = self.records_len + self.text.len() + RECORD_HEADER * self.pending.len();
        if needed > self.records.len() {
            let mut records = self.scratch.table(needed + needed / 2)?;
            records[..self.records_len].copy_from_slice(&self.records[..self.records_len]);
            self.records = records;
        }
        if 2 * (self.count + BATCH) <= self.slots.len() {
            return Ok(());
        }
        // The old table is freed first, since the records suffice to fill the new one.
        let len = 2 * std::mem::replace(&mut self.slots, self.scratch.table(0)?).len();
        self.slots = self.scratch.table(len)?;
        let slots = &mut *self.slots;
        for (offset, name) in names(&self.records[..self.records_len]) {
            let hash = self.hasher.hash_one(name);
            let mut at = hash as usize & (len - 1);
            while slots[at] != 0 {
                at = (at + 1) & (len - 1);
            }
            slots[at] = hash & !OFFSET_MASK | offset as u64;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Names, Problem> {
        drop(self.slots);
        let mut ends = self.scratch.spool();
        let mut text = self.scratch.spool();
        let mut end = 0;
        for (_, name) in names(&self.records[..self.records_len]) {
            end += name.len() as u64;
            ends.append(&end.to_le_bytes())?;
            text.append(name)?;
        }
        Ok(Names { ends: ends.finish()?, text: text.finish()? })
    }
}

/// The nodes' text labels, laid out as a `.tcgraph` file has them.
pub struct Names {
    /// Where each ends in `text`, as `u64`.
    pub ends: Bytes,
    pub text: Bytes,
}

impl Names {
    pub fn len(&self) -> usize {
        self.ends.len() / size_of::<u64>()
    }

    pub fn to_tensor(&self) -> Result<Tensor, Problem> {
        let mut start = 0;
        let ends = self.ends.as_chunks().0.iter().map(|&end| u64::from_le_bytes(end) as usize);
        let labels = memory::collect(ends.map(|end| self.text.slice(std::mem::replace(&mut start, end)..end)));
        Ok(Tensor::from_strings(&[self.len()], labels)?)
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
