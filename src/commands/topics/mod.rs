//! The commands that read a topic and need no database: `tail` and `replay`.

pub(super) mod bounds;
pub(super) mod replay;
pub(super) mod tail;
#[cfg(test)]
mod tests;
