//! What `./dev compat converters` cannot show of the converters' options.

use super::*;

#[test]
fn the_header_of_a_healed_record_is_in_the_header_converters_form() {
    let with_schema = r#"{"schema":{"type":"boolean","optional":false},"payload":true}"#;
    for (class, expected) in [("SimpleHeaderConverter", "true"), ("JsonConverter", with_schema)] {
        let (mut encoder, mut records) =
            (encoder_for(&config(&[("header.converter", class)])), Records::default());
        encoder.encode_healed(&event(&table([]), &insert(&["1"])), None, &mut records).unwrap();
        assert_eq!(first(&records).headers[0].value.as_deref(), Some(expected.as_bytes()));
    }
}

#[test]
fn incomplete_settings_of_a_registry_are_refused_by_name() {
    let confluent = [
        ("value.converter", "AvroConverter"),
        ("value.converter.schema.registry.url", "http://127.0.0.1"),
    ];
    let apicurio = [
        ("value.converter", "io.apicurio.registry.utils.converter.AvroConverter"),
        ("value.converter.apicurio.registry.url", "http://127.0.0.1"),
    ];
    for (base, option, value, error) in [
        (confluent, "bearer.auth.credentials.source", "OAUTHBEARER", "client.secret is required"),
        (confluent, "bearer.auth.logical.cluster", "a\r\nb: c", "an HTTP header cannot hold"),
        (confluent, "proxy.host", "http://127.0.0.1", "proxy.host must be a host's name"),
        (confluent, "schema.registry.url", "http://127.0.0.1/apis/registry/v2", "/apis/ccompat/v7"),
        (apicurio, "apicurio.registry.url", "http://127.0.0.1/api", "Apicurio's core API"),
        (apicurio, "apicurio.registry.url", "", "Apicurio's core API"),
        (apicurio, "apicurio.auth.service.url", "http://127.0.0.1", "realm is required"),
        (apicurio, "apicurio.registry.avro.encoding", "JSON", "set it to BINARY"),
    ] {
        let key = format!("value.converter.{option}");
        let settings =
            [&base[..], &[("value.converter.proxy.port", "3128"), (&key, value)]].concat();
        let found = ConnectorConfig::minimal_with(&settings).unwrap_err().to_string();
        assert!(found.contains(error), "{option}: {found}");
    }
}
