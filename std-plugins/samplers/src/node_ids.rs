//! Numbers nodes from 0 in the order in which they are met, so that their values fit in plain vectors.

/// A hash table of nodes, which is quick to empty.
pub struct NodeIds {
    /// Open addressing. A slot holds `base` plus an id, so what is below `base` is free.
    slots: Vec<u32>,
    base: u32,
    /// By id. What follows the first `len` is spare capacity.
    nodes: Vec<u32>,
    len: usize,
}

impl NodeIds {
    pub fn new() -> Self {
        Self { slots: vec![0; 2], base: 1, nodes: Vec::new(), len: 0 }
    }

    pub fn clear(&mut self) {
        self.base += self.len as u32;
        self.len = 0;
        if self.base > 1 << 31 {
            self.slots.fill(0);
            self.base = 1;
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The node of each id.
    pub fn nodes(&self) -> &[u32] {
        &self.nodes[..self.len]
    }

    /// Makes room for this many more nodes.
    #[inline(always)]
    pub fn reserve(&mut self, more: usize) {
        if self.len + more > self.nodes.len() {
            self.grow(self.len + more);
        }
    }

    /// Calls `visit` with the id of each node in turn. A new node gets the next one.
    #[inline(always)]
    pub fn add_each(&mut self, nodes: &[u32], mut visit: impl FnMut(usize)) {
        let mut adder = self.adder(nodes.len());
        nodes.iter().for_each(|&node| visit(adder.add(node).0));
    }

    #[inline(never)]
    pub fn add(&mut self, nodes: &[u32]) {
        self.add_each(nodes, |_| {});
    }

    /// Prepares for a loop that adds up to `count` nodes.
    #[inline(always)]
    pub fn adder(&mut self, count: usize) -> Adder<'_> {
        self.reserve(count);
        Adder { slots: &mut self.slots, base: self.base, nodes: &mut self.nodes, len: self.len, owner: &mut self.len }
    }

    #[inline]
    pub fn find(&self, node: u32) -> Option<usize> {
        probe(&self.slots, self.base, &self.nodes, self.len, node).ok()
    }

    #[cold]
    fn grow(&mut self, capacity: usize) {
        let capacity = capacity.next_power_of_two().max(64);
        // A collision is a mispredicted branch, so a table that fits in the cache is kept nearly empty.
        self.slots = Vec::new();
        self.slots = vec![0; (8 * capacity).min(1 << 16).max(2 * capacity)];
        self.nodes.resize(capacity, 0);
        for id in 0..self.len {
            if let Err(free) = probe(&self.slots, self.base, &self.nodes, id, self.nodes[id]) {
                self.slots[free] = self.base + id as u32;
            }
        }
    }
}

/// Holds copies of a table's fields, which stay in registers.
pub struct Adder<'a> {
    slots: &'a mut [u32],
    base: u32,
    nodes: &'a mut [u32],
    len: usize,
    owner: &'a mut usize,
}

impl Adder<'_> {
    /// The node's id, and whether it is new.
    #[inline(always)]
    pub fn add(&mut self, node: u32) -> (usize, bool) {
        match probe(self.slots, self.base, self.nodes, self.len, node) {
            Ok(id) => (id, false),
            Err(free) => {
                self.slots[free] = self.base + self.len as u32;
                self.nodes[self.len] = node;
                self.len += 1;
                (self.len - 1, true)
            }
        }
    }
}

impl Drop for Adder<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        *self.owner = self.len;
    }
}

/// The id of a node among the first `len`, or else the free slot for it.
#[inline(always)]
fn probe(slots: &[u32], base: u32, nodes: &[u32], len: usize, node: u32) -> Result<usize, usize> {
    let outcome = |slot: usize| match slots[slot].wrapping_sub(base) as usize {
        id if id >= len => Some(Err(slot)),
        id => (nodes[id] == node).then_some(Ok(id)),
    };
    // The length is a power of two, and the high bits of the product are the best.
    let mut slot = (node.wrapping_mul(0x9E37_79B1) >> ((slots.len() as u32).leading_zeros() + 1)) as usize;
    // Entering a loop costs checks of fuel and time, which most nodes are spared.
    if let Some(found) = outcome(slot) {
        return found;
    }
    loop {
        slot = (slot + 1) & (slots.len() - 1);
        if let Some(found) = outcome(slot) {
            return found;
        }
    }
}
