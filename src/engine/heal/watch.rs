//! The keys that have had a record since a healer began to read their topics.

use crate::model::digest;

/// A Bloom filter, so that a busy table takes no more memory than a quiet one. A key that it
/// wrongly claims is left to the next pass, whose filter has another salt.
pub(super) struct Watch {
    words: Vec<u64>,
    bits: u64,
    salt: u64,
}

impl Watch {
    pub fn new(bytes: usize, salt: u64) -> Self {
        Self { words: Vec::new(), bits: bytes.div_ceil(8) as u64 * 64, salt }
    }

    /// `topic` is its place in the pass.
    pub fn insert(&mut self, topic: usize, key_digest: u64) {
        if self.words.is_empty() {
            self.words = vec![0; (self.bits / 64) as usize];
        }
        self.places(topic, key_digest).into_iter().for_each(|(word, bit)| self.words[word] |= bit);
    }

    pub fn may_contain(&self, topic: usize, key_digest: u64) -> bool {
        let is_set =
            |(word, bit): (usize, u64)| self.words.get(word).is_some_and(|it| it & bit != 0);
        self.places(topic, key_digest).into_iter().all(is_set)
    }

    fn places(&self, topic: usize, key_digest: u64) -> [(usize, u64); 2] {
        let salt = [self.salt, topic as u64].map(u64::to_le_bytes);
        let hash = digest(&key_digest.to_le_bytes(), salt.as_flattened());
        [hash, hash.rotate_left(32)]
            .map(|it| it % self.bits)
            .map(|bit| ((bit / 64) as usize, 1 << (bit % 64)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_misses_no_key_tells_topics_apart_and_another_salt_is_wrong_about_other_keys() {
        let wrongly_claimed = |salt| {
            let mut watch = Watch::new(1024, salt);
            (0..1000).for_each(|key| watch.insert(3, key));
            assert!((0..1000).all(|key| watch.may_contain(3, key)));
            assert!((0..1000).filter(|&key| watch.may_contain(4, key)).count() < 100);
            Vec::from_iter((1000..11_000).filter(|&key| watch.may_contain(3, key)))
        };
        let (first, second) = (wrongly_claimed(1), wrongly_claimed(2));
        assert!((100..1000).contains(&first.len()), "{}", first.len());
        assert!(first.iter().filter(|key| second.contains(key)).count() < first.len() / 5);
    }
}
