//! Strimzi's `KafkaConnector` resource, as it is applied or as `kubectl get` prints it.

use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use super::declaration::{Declaration, DeclaredState};
use super::json::{self, Node};

/// These speak to Strimzi's operator, and not to the connector.
const OPERATOR_FIELDS: [&str; 4] = ["autoRestart", "listOffsets", "alterOffsets", "version"];

pub(super) fn is_yaml_resource(text: &str) -> bool {
    text.lines().any(|line| line.starts_with("apiVersion:"))
}

pub(super) fn is_resource(root: &Node) -> bool {
    root.member("apiVersion").is_some() && root.member("kind").is_some()
}

/// Reads YAML 1.1, as `kubectl` does, so that each value is the one that Debezium was given.
pub(super) fn parse_yaml(text: &str) -> Result<Vec<Node>, String> {
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        // A setting that is given twice is then reported by its name.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        with_snippet: false,
    };
    // The parser's own message may quote a password.
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        let place = error.location().map(|at| format!(" at line {}", at.line()));
        format!(
            "is not YAML{}; check the indentation, and put values with special characters in quotes",
            place.unwrap_or_default()
        )
    })
}

/// The connectors among `documents`. Resources of other kinds are passed over.
pub(super) fn connectors(documents: &[Node]) -> Result<Vec<Declaration>, String> {
    let resources = documents.iter().flat_map(|document| match document.member("items") {
        Some(Node::List(items)) => items.as_slice(),
        _ => std::slice::from_ref(document),
    });
    let is_connector =
        |it: &&Node| it.member("kind").and_then(Node::scalar) == Some("KafkaConnector");
    let found: Vec<_> = resources.filter(is_connector).map(connector).collect::<Result<_, _>>()?;
    if found.is_empty() {
        return Err(
            "has no resource of kind KafkaConnector; give one, or the connector's JSON".into()
        );
    }
    Ok(found)
}

fn connector(resource: &Node) -> Result<Declaration, String> {
    let name = resource.member("metadata").and_then(|it| it.member("name")?.scalar());
    let name = name.ok_or("has a KafkaConnector without metadata.name; give it one")?;
    read_spec(name, resource.member("spec")).map_err(|fault| format!("connector {name}: {fault}"))
}

fn read_spec(name: &str, spec: Option<&Node>) -> Result<Declaration, String> {
    let Some(Node::Object(fields)) = spec else {
        return Err("it has no spec; give one, with class and config".into());
    };
    let mut pairs = vec![("name".to_owned(), name.to_owned())];
    let (mut config, mut state, mut former_state) = ([].as_slice(), None, None);
    for (field, node) in fields {
        match (field.as_str(), node) {
            ("class", _) => json::add(&mut pairs, "connector.class", node)?,
            ("tasksMax", _) => json::add(&mut pairs, "tasks.max", node)?,
            ("config", Node::Object(settings)) => config = settings,
            ("config", _) => return Err("spec.config must be a map of settings".into()),
            ("state", _) => {
                state = Some(match node.scalar() {
                    Some("running") => DeclaredState::Running,
                    Some("paused") => DeclaredState::Paused,
                    Some("stopped") => DeclaredState::Stopped,
                    _ => return Err("spec.state must be running, paused or stopped".into()),
                });
            }
            ("pause", _) => {
                former_state = Some(match node.scalar() {
                    Some("false") => DeclaredState::Running,
                    Some("true") => DeclaredState::Paused,
                    _ => return Err("spec.pause must be true or false".into()),
                });
            }
            (field, _) if OPERATOR_FIELDS.contains(&field) => {}
            // It may be a mask that has slipped out of `config` by its indentation.
            (field, _) => {
                return Err(format!(
                    "spec.{field} is not a field of a KafkaConnector; move it under spec.config, or remove it"
                ));
            }
        }
    }
    // As in Strimzi, the resource's own name, class and tasksMax win over those in its config.
    let own = pairs.len();
    for (key, node) in config {
        if pairs[..own].iter().all(|(given, _)| given != key) {
            json::add(&mut pairs, key, node)?;
        }
    }
    Ok(Declaration { pairs, state: state.or(former_state) })
}

#[cfg(test)]
mod tests {
    use super::super::file::{merge, parse_connectors};
    use super::*;

    fn resource(name: &str, spec: &str) -> String {
        format!(
            "apiVersion: kafka.strimzi.io/v1\nkind: KafkaConnector\nmetadata: {{name: {name}}}\nspec:\n{spec}\n"
        )
    }

    fn parse(text: &str) -> Result<Vec<Declaration>, String> {
        parse_connectors(text.as_bytes(), "")
    }

    #[test]
    fn a_resource_gives_the_settings_that_strimzi_would_send() {
        let spec = "  class: a.B
  tasksMax: 1
  autoRestart: {enabled: true}
  config:
    name: ignored
    connector.class: ignored
    port: 5432 # a comment
    bytes: 10737418240
    flag: no
    octal: 017
    quoted: '017'
    password: ${secrets:shop/db:password}
    list: [a, b]
    folded: >-
      x,
      y
    empty:";
        let [declaration] = &parse(&resource("shop", spec)).unwrap()[..] else { panic!() };
        let lines = declaration.pairs.iter().map(|(key, value)| format!("{key}={value}"));
        assert_eq!(
            Vec::from_iter(lines).join("|"),
            "name=shop|connector.class=a.B|tasks.max=1|port=5432|bytes=10737418240|flag=false|octal=15|\
             quoted=017|password=${secrets:shop/db:password}|list=a,b|folded=x, y|empty="
        );
        let twice = parse(&resource("shop", "  config:\n    a: 1\n    a: 2")).unwrap().remove(0);
        assert!(merge(twice.pairs).1[0].starts_with("a is given twice"));
    }

    #[test]
    fn connectors_and_their_states_are_found_among_documents_and_in_lists() {
        let item = r#"{"apiVersion": "v1", "kind": "KafkaConnector", "metadata": {"name": "d"},
                       "spec": {"pause": true}, "status": {"tasksMax": 1}}"#;
        let list = format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{item}]}}"#);
        let documents = [
            "apiVersion: v1\nkind: KafkaConnect\nspec: {replicas: 1}\n".to_owned(),
            String::new(),
            resource("a", "  class: x"),
            resource("b", "  state: stopped\n  pause: true"),
            resource("c", "  pause: false"),
            list.clone(),
        ];
        let found = |text: &str| {
            Vec::from_iter(
                parse(text).unwrap().into_iter().map(|it| (it.pairs[0].1.clone(), it.state)),
            )
        };
        let expected = [
            ("a", None),
            ("b", Some(DeclaredState::Stopped)),
            ("c", Some(DeclaredState::Running)),
            ("d", Some(DeclaredState::Paused)),
        ]
        .map(|(name, state)| (name.to_owned(), state));
        assert_eq!(found(&documents.join("---\n")), expected);
        assert_eq!(found(item), expected[3..]);
        assert_eq!(found(&list), expected[3..]);
    }

    #[test]
    fn a_fault_is_named_and_no_value_is_quoted() {
        let doubling = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
        for (text, cause) in [
            (resource("a", "  config:\n    password: *hunter2"), "not YAML at line 6"),
            (resource("a", "  config:\n    password: a: hunter2"), "not YAML at line 6"),
            (resource("a", "  config:\n    password: {hunter2: 1}"), "password must be a string"),
            (resource("a", "  config: hunter2"), "connector a: spec.config must be"),
            (resource("a", "  column.exclude.list: hunter2"), "move it under spec.config"),
            (resource("a", "  state: hunter2"), "running, paused or stopped"),
            (resource("a", "  pause: hunter2"), "true or false"),
            (resource("a", ""), "no spec"),
            (resource("[]", "  class: x"), "without metadata.name"),
            ("apiVersion: v1\nkind: Secret\ndata: hunter2".to_owned(), "no resource of kind"),
            (format!("apiVersion: {}", "[".repeat(100_000)), "not YAML"),
            (format!("apiVersion: &a0 v1\n{}", String::from_iter(doubling)), "not YAML"),
        ] {
            let fault = parse(&text).err().unwrap();
            assert!(fault.contains(cause) && !fault.contains("hunter2"), "{cause}: {fault}");
        }
    }
}
