//! The settings of Confluent's and Apicurio's Avro converters, which write the same Avro.

use super::choices::{ArtifactStrategy, IdHandler, SubjectStrategy};
use super::declared;
use super::registry::{RegistryApi, RegistryConfig};
use crate::config::schema::Reader;
use crate::model::{IdKind, IdPlacement};

#[derive(Clone, Debug)]
pub(crate) struct AvroConfig {
    pub registry: RegistryConfig,
    pub auto_register: bool,
    /// Whether a subject's latest version goes before an earlier one that has our very text.
    pub prefers_latest: bool,
    pub subjects: SubjectNames,
    pub placement: IdPlacement,
    /// Whether schemas have the `connect.*` members.
    pub has_metadata: bool,
    pub replaces_nulls: bool,
}

/// Templates, in which `<topic>` stands for the topic, and `<record>`, `<namespace>` and `<name>` for
/// the full name of the schema's record and its parts.
#[derive(Clone, Debug)]
pub(crate) struct SubjectNames {
    /// Apicurio's; empty for its default.
    group: String,
    subject: String,
}

impl SubjectNames {
    /// The group and the subject.
    pub fn of(&self, topic: &str, record: &str) -> [String; 2] {
        let (namespace, name) = record.rsplit_once('.').unwrap_or(("", record));
        let parts = [
            ("<topic>", topic),
            ("<record>", record),
            ("<namespace>", namespace),
            ("<name>", name),
        ];
        [&self.group, &self.subject].map(|template| {
            parts.iter().fold(template.clone(), |text, (from, to)| text.replace(from, to))
        })
    }

    pub fn go_by_record(&self) -> bool {
        self.subject.contains("<record>") || self.subject.contains("<name>")
    }
}

impl AvroConfig {
    /// Only one that `is_used` has to be complete.
    pub(super) fn read_confluent(reader: &mut Reader, is_used: bool) -> Self {
        let subject = match reader.choice(declared::SUBJECT_STRATEGY) {
            SubjectStrategy::Topic => format!("<topic>-{}", reader.side),
            SubjectStrategy::Record => "<record>".to_owned(),
            SubjectStrategy::TopicRecord => "<topic>-<record>".to_owned(),
        };
        let auto_register = reader.boolean(declared::AUTO_REGISTER);
        Self {
            registry: RegistryConfig::read_confluent(reader, is_used),
            auto_register,
            prefers_latest: reader.boolean(declared::USE_LATEST) && !auto_register,
            subjects: SubjectNames { group: String::new(), subject },
            placement: IdPlacement::FourBytes,
            has_metadata: reader.boolean(declared::CONNECT_METADATA),
            replaces_nulls: !reader.boolean(declared::IGNORE_DEFAULT),
        }
    }

    /// Takes from `self` the settings that the two converters share.
    pub(super) fn read_apicurio(&self, reader: &mut Reader, is_used: bool) -> Self {
        let mut registry = RegistryConfig::read_apicurio(reader, is_used);
        // Each version of the converter needs its own version of the API, and 3 has new defaults.
        let is_version_3 = registry.api == RegistryApi::Apicurio(IdKind::Content);
        let usual_kind = if is_version_3 { IdKind::Content } else { IdKind::Global };
        let kind = reader.choices(declared::APICURIO_ID_KIND).pop().unwrap_or(usual_kind);
        registry.api = RegistryApi::Apicurio(kind);
        let in_header = reader.optional_boolean(declared::APICURIO_ID_IN_HEADER);
        let as_confluent = reader.boolean(declared::APICURIO_AS_CONFLUENT) && !is_version_3;
        let placement = match reader.choices(declared::APICURIO_ID_HANDLER).pop() {
            _ if in_header.unwrap_or(!is_version_3) => IdPlacement::Header(kind),
            _ if as_confluent => IdPlacement::FourBytes,
            Some(IdHandler::FourBytes) => IdPlacement::FourBytes,
            None if is_version_3 => IdPlacement::FourBytes,
            Some(IdHandler::EightBytes) | None => IdPlacement::EightBytes,
        };
        if is_used && as_confluent && !placement.is_in_payload() {
            let (asked, header) =
                (declared::APICURIO_AS_CONFLUENT, declared::APICURIO_ID_IN_HEADER);
            let (asked, header) = (reader.name(asked), reader.name(header));
            reader.warnings.push(format!("{asked} has no effect unless {header} is false"));
        }
        let auto_register = reader.boolean(declared::APICURIO_AUTO_REGISTER);
        Self {
            registry,
            auto_register,
            prefers_latest: reader.boolean(declared::APICURIO_FIND_LATEST) && !auto_register,
            subjects: read_artifact_names(reader),
            placement,
            ..*self
        }
    }
}

fn read_artifact_names(reader: &mut Reader) -> SubjectNames {
    let by_topic = format!("<topic>-{}", reader.side);
    let (group, artifact) = match reader.choice(declared::APICURIO_STRATEGY) {
        ArtifactStrategy::Topic => ("", &*by_topic),
        ArtifactStrategy::SimpleTopic => ("", "<topic>"),
        ArtifactStrategy::Record => ("<namespace>", "<name>"),
        ArtifactStrategy::TopicRecord => ("<namespace>", "<topic>-<name>"),
        ArtifactStrategy::QualifiedRecord => ("", "<record>"),
    };
    SubjectNames {
        group: reader.optional(declared::APICURIO_GROUP).unwrap_or(group.to_owned()),
        subject: reader.optional(declared::APICURIO_ARTIFACT).unwrap_or(artifact.to_owned()),
    }
}
