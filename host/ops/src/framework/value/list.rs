//! A list whose clones share all that neither has changed, so that a loop can edit a sequence in logarithmic time.
//!
//! It is a B-tree that counts its elements. An edit copies the shared nodes on its path. Nodes are not merged, so the
//! depth is logarithmic in the number of insertions.

use std::sync::Arc;

/// The most elements in a leaf, and children in a branch.
const MAX_WIDTH: usize = 16;

#[derive(Clone)]
pub(super) struct List<T> {
    len: usize,
    node: Arc<Node<T>>,
}

#[derive(Clone)]
enum Node<T> {
    Leaf(Vec<T>),
    /// None of the children is empty.
    Branch(Vec<List<T>>),
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self { len: 0, node: Arc::new(Node::Leaf(Vec::new())) }
    }
}

/// The child that has position `index`, and the position within it. The end belongs to the last child.
fn locate<T>(children: &[List<T>], mut index: usize) -> (usize, usize) {
    let mut child = 0;
    while child + 1 < children.len() && index >= children[child].len {
        index -= children[child].len;
        child += 1;
    }
    (child, index)
}

impl<T: Clone> List<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get(&self, index: usize) -> Option<&T> {
        match &*self.node {
            Node::Leaf(elements) => elements.get(index),
            Node::Branch(children) => {
                let (child, index) = locate(children, index);
                children[child].get(index)
            }
        }
    }

    /// `index` is at most the length.
    pub fn insert(&mut self, index: usize, element: T) {
        if let Some(rest) = self.insert_or_split(index, element) {
            *self = Self::branch(vec![std::mem::take(self), rest]);
        }
    }

    /// `index` is less than the length.
    pub fn remove(&mut self, index: usize) -> T {
        self.len -= 1;
        let element = match Arc::make_mut(&mut self.node) {
            Node::Leaf(elements) => elements.remove(index),
            Node::Branch(children) => {
                let (child, index) = locate(children, index);
                let element = children[child].remove(index);
                if children[child].len == 0 {
                    children.remove(child);
                }
                element
            }
        };
        if self.len == 0 {
            *self = Self::default();
        }
        element
    }

    fn branch(children: Vec<Self>) -> Self {
        Self { len: children.iter().map(Self::len).sum(), node: Arc::new(Node::Branch(children)) }
    }

    /// Returns the second half of the node, if that has become too wide.
    fn insert_or_split(&mut self, index: usize, element: T) -> Option<Self> {
        self.len += 1;
        let rest = match Arc::make_mut(&mut self.node) {
            Node::Leaf(elements) => {
                elements.insert(index, element);
                let rest = second_half(elements)?;
                Self { len: rest.len(), node: Arc::new(Node::Leaf(rest)) }
            }
            Node::Branch(children) => {
                let (child, index) = locate(children, index);
                let sibling = children[child].insert_or_split(index, element)?;
                children.insert(child + 1, sibling);
                Self::branch(second_half(children)?)
            }
        };
        self.len -= rest.len;
        Some(rest)
    }
}

fn second_half<T>(entries: &mut Vec<T>) -> Option<Vec<T>> {
    (entries.len() > MAX_WIDTH).then(|| entries.split_off(MAX_WIDTH / 2))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_clone_stays_what_a_vector_would_be(places in prop::collection::vec(any::<usize>(), 0..600)) {
            let mut list = List::default();
            let mut vector = Vec::new();
            let mut history = Vec::new();
            for &place in &places {
                list.insert(place % (vector.len() + 1), place);
                vector.insert(place % (vector.len() + 1), place);
                history.push((list.clone(), vector.clone()));
            }
            for &place in &places {
                prop_assert_eq!(list.remove(place % vector.len()), vector.remove(place % vector.len()));
                history.push((list.clone(), vector.clone()));
            }
            for (list, vector) in history.iter().step_by(7) {
                prop_assert_eq!(list.len(), vector.len());
                prop_assert!((0..=vector.len()).all(|index| list.get(index) == vector.get(index)));
            }
        }
    }

    struct Counted<'a>(&'a Cell<usize>);

    impl Clone for Counted<'_> {
        fn clone(&self) -> Self {
            self.0.update(|clones| clones + 1);
            Self(self.0)
        }
    }

    #[test]
    fn an_edit_of_a_shared_list_copies_one_leaf() {
        let clones = Cell::new(0);
        let mut list = List::default();
        for len in 0..5000 {
            let _shared = list.clone();
            list.insert([0, len / 2, len][len % 3], Counted(&clones));
            assert!(clones.take() <= MAX_WIDTH);
        }
    }
}
