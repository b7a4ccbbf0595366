//! A model repeats a few operators, attributes and types many times. Each is decoded once, and its data is shared.

use foldhash::HashMap;

/// Longer encodings seldom repeat.
const MAX_KEY_BYTES: usize = 256;
const MAX_ENTRIES: usize = 1024;

/// What short encodings have lately decoded to.
pub struct Memo<T>(HashMap<Box<[u8]>, T>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T: Clone> Memo<T> {
    pub fn get(&self, encoded: &[u8]) -> Option<T> {
        (encoded.len() <= MAX_KEY_BYTES).then(|| self.0.get(encoded)).flatten().cloned()
    }

    pub fn insert(&mut self, encoded: &[u8], decoded: &T) {
        if encoded.len() <= MAX_KEY_BYTES {
            if self.0.len() == MAX_ENTRIES {
                self.0.clear();
            }
            self.0.insert(encoded.into(), decoded.clone());
        }
    }

    pub fn get_or_decode<E>(&mut self, encoded: &[u8], decode: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        match self.get(encoded) {
            Some(known) => Ok(known),
            None => decode().inspect(|decoded| self.insert(encoded, decoded)),
        }
    }
}
