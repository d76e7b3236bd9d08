//! The result of `verify`, as text and as JSON. It holds no key or value.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Value as Json, json};

use crate::compare::{Outcome, TopicReport};
use crate::pipeline::Uncaptured;

pub(crate) struct Summary {
    pub(super) topics: Vec<TopicReport>,
    pub(super) uncaptured: Vec<Uncaptured>,
}

impl Summary {
    /// Whether every topic that can be compared was, and is now equal to its tables.
    pub fn is_clean(&self) -> bool {
        let is_clean = |report: &TopicReport| matches!(report.last().name(), "equal" | "skipped");
        self.uncaptured.is_empty() && self.topics.iter().all(is_clean)
    }

    /// The report that covers each table.
    pub fn by_table(&self) -> BTreeMap<String, &TopicReport> {
        let tables =
            self.topics.iter().flat_map(|it| it.tables.iter().map(move |table| (table, it)));
        tables.map(|(table, report)| (table.to_string(), report)).collect()
    }

    pub fn to_json(&self) -> Json {
        let topic = |report: &TopicReport| {
            let mut json = report.outcome.to_json();
            json["topic"] = json!(report.topic);
            json["tables"] = report.tables.iter().map(ToString::to_string).collect();
            json["repaired"] = json!(report.keys_repaired);
            json["after_repair"] = json!(report.after_repair.as_ref().map(Outcome::to_json));
            json["notes"] = json!(report.notes);
            json
        };
        let topics = Json::from_iter(self.topics.iter().map(topic));
        json!({"clean": self.is_clean(), "topics": topics, "uncaptured": self.uncaptured})
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for TopicReport { topic, outcome, keys_repaired, after_repair, notes, .. } in &self.topics {
            writeln!(f, "{topic}: {outcome}")?;
            if let Some(outcome) = after_repair {
                writeln!(f, "  after the repair of {keys_repaired} keys: {outcome}")?;
            }
            notes.iter().try_for_each(|note| writeln!(f, "  {note}"))?;
        }
        for Uncaptured { table, cause, remedy } in &self.uncaptured {
            writeln!(f, "{table}: uncaptured, as {cause}\n  Remedy: {remedy}")?;
        }
        Ok(())
    }
}
