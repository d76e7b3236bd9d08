//! The options of Debezium's scripted `Filter` and `ContentBasedRouter`.

mod expression;
mod parser;
mod spelling;

pub(crate) use expression::{Comparison, Formula, Method, Variable};

use super::declared::{self, Language, NullHandling};
use crate::config::schema::{Reader, Setting};
use crate::config::syntax::rewrite::ExactPattern;

#[derive(Clone, Debug)]
pub(crate) struct Script {
    pub formula: Formula,
    pub language: Language,
    pub topics: Option<ExactPattern>,
    pub nulls: NullHandling,
}

impl Script {
    pub(super) fn read(reader: &mut Reader, expression: &Setting) -> Option<Box<Self>> {
        let pattern = reader.optional(declared::SCRIPT_TOPICS).map(|it| ExactPattern::new(&it));
        let topics = pattern.and_then(|pattern| reader.accept(declared::SCRIPT_TOPICS, pattern));
        let nulls = reader.choice(declared::NULL_HANDLING);
        let language = reader.choices(declared::LANGUAGE).pop();
        let (source, language) = (reader.optional(expression)?, language?);
        let parsed =
            spelling::to_cel(&source, language).and_then(|cel| parser::parse(&cel, language));
        let fault =
            |what| format!("has {what}; docs/transforms.md lists what an expression may have");
        let formula = reader.accept(expression, parsed.map_err(fault))?;
        Some(Box::new(Self { formula, language, topics, nulls }))
    }
}
