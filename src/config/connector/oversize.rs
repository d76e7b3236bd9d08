//! What becomes of a transaction or a record that is too large for Kafka.

use super::choices::{Tolerance, TransactionOversize};
use super::declared;
use crate::config::schema::Reader;

#[derive(Clone, Debug)]
pub(crate) struct OversizeConfig {
    pub splits_transactions: bool,
    /// `None` if a record that is too large halts.
    pub dead_letter_topic: Option<String>,
    pub dead_letter_headers: bool,
}

impl OversizeConfig {
    pub(super) fn read(reader: &mut Reader) -> Self {
        let is_tolerant = reader.choice::<Tolerance>(declared::TOLERANCE) == Tolerance::All;
        let topic = reader.optional(declared::DEAD_LETTER_TOPIC);
        if is_tolerant != topic.is_some() {
            reader.warnings.push(
                "errors.tolerance=all and errors.deadletterqueue.topic.name have no effect without \
                 each other: a record that is too large halts"
                    .into(),
            );
        }
        let oversize: TransactionOversize = reader.choice(declared::TRANSACTION_OVERSIZE);
        Self {
            splits_transactions: oversize == TransactionOversize::Split,
            dead_letter_topic: topic.filter(|_| is_tolerant),
            dead_letter_headers: reader.boolean(declared::DEAD_LETTER_HEADERS),
        }
    }
}
