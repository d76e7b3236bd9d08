use super::*;
use crate::config::schema::Reader;
use crate::model::Halt;

fn translate(pairs: &[(&str, &str)]) -> (ClientSettings, Vec<String>, Vec<String>) {
    let entries = pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let mut reader = Reader::default();
    (ClientSettings::from_java(&entries, "p.", &mut reader), reader.errors, reader.warnings)
}

fn sasl(mechanism: &str, jaas: &str, more: &[(&str, &str)]) -> Result<ClientSettings, Halt> {
    let protocol = ("security.protocol", "SASL_PLAINTEXT");
    let basics = [protocol, ("sasl.mechanism", mechanism), ("sasl.jaas.config", jaas)];
    let (settings, errors, _) = translate(&[&basics, more].concat());
    assert_eq!(errors, [""; 0]);
    ClientSettings::default().overridden_by(&settings)
}

#[test]
fn java_names_and_units_become_librdkafkas() {
    let (settings, errors, warnings) = translate(&[
        ("bootstrap.servers", "PLAINTEXT://a:1, [::1]:2"),
        ("buffer.memory", "33554432"),
        ("max.request.size", " 5000000"),
        ("compression.type", "ZSTD"),
        ("send.buffer.bytes", "-1"),
        ("acks", "all"),
    ]);
    assert_eq!((errors, warnings), (vec![], vec![]));
    assert_eq!(settings.connection["bootstrap.servers"], "a:1,[::1]:2");
    assert_eq!(settings.connection["socket.send.buffer.bytes"], "0");
    assert_eq!(settings.producer["queue.buffering.max.kbytes"], "32768");
    assert_eq!(settings.producer["message.max.bytes"], "5000000");
    assert_eq!(settings.producer["compression.codec"], "zstd");
}

#[test]
fn what_would_break_a_promise_or_weaken_security_is_refused_by_name() {
    for pair in [
        ("acks", "1"),
        ("enable.idempotence", "false"),
        ("transactional.id", "mine"),
        ("partitioner.class", "org.apache.kafka.clients.producer.RoundRobinPartitioner"),
        ("max.in.flight.requests.per.connection", "6"),
        ("bootstrap.servers", "no-port"),
        ("sasl.mechanism", "GSSAPI"),
        ("sasl.jaas.config", "com.sun.security.auth.module.Krb5LoginModule required;"),
        ("sasl.login.callback.handler.class", "io.strimzi.JaasClientOauthLoginCallbackHandler"),
        ("sasl.oauthbearer.token.endpoint.url", "file:///etc/passwd"),
        ("ssl.cipher.suites", "TLS_AES_256_GCM_SHA384"),
        ("ssl.enabled.protocols", "TLSv1.3"),
        ("security.protocl", "SSL"),
    ] {
        let (settings, errors, _) = translate(&[pair]);
        assert_eq!(settings, translate(&[]).0);
        assert!(matches!(&errors[..], [error] if error.starts_with(&format!("p.{} ", pair.0))));
    }
}

#[test]
fn a_misspelt_name_warns_with_the_nearest() {
    let (_, errors, warnings) = translate(&[("linger.sm", "5"), ("max.block.ms", "1")]);
    assert!(errors.is_empty());
    assert!(warnings[0].ends_with("(did you mean p.linger.ms?)"), "{warnings:?}");
    assert_eq!(warnings[1], "p.max.block.ms has no effect");
}

#[test]
fn jaas_credentials_are_unquoted_and_never_shown() {
    let jaas = r#"org.apache.kafka.common.security.scram.ScramLoginModule required
        username = 'me' password="canary \"=; x";"#;
    let settings = sasl("SCRAM-SHA-512", jaas, &[]).unwrap();
    assert_eq!(settings.connection["sasl.username"], "me");
    assert_eq!(settings.connection["sasl.password"], r#"canary "=; x"#);

    let (_, errors, _) = translate(&[("sasl.jaas.config", &jaas[..jaas.len() - 2])]);
    assert_eq!(errors.len(), 1);
    let config = KafkaConfig::new("a:1").set("sasl.jaas.config", jaas);
    assert!(!format!("{settings:?} {config:?} {errors:?}").contains("canary"));
}

#[test]
fn sasl_needs_a_mechanism_and_credentials_once_overrides_are_merged() {
    let (base, ..) = translate(&[("security.protocol", "sasl_ssl"), ("sasl.mechanism", "PLAIN")]);
    assert!(base.clone().overridden_by(&ClientSettings::default()).is_err());
    let jaas = "PlainLoginModule required username=u password=p;";
    assert!(base.overridden_by(&translate(&[("sasl.jaas.config", jaas)]).0).is_ok());
}

fn token_endpoint(settings: ClientSettings) -> crate::net::TokenEndpoint {
    let Some(TokenSource::Endpoint(endpoint)) = settings.token_source else { panic!() };
    endpoint
}

#[test]
fn both_of_javas_iam_logins_become_oauthbearer() {
    let servers = ("bootstrap.servers", "b-1.shop.c8.kafka.eu-west-1.amazonaws.com:9098");
    let class = "software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler";
    let handlers = [
        servers,
        ("sasl.login.callback.handler.class", class),
        ("sasl.client.callback.handler.class", class),
    ];
    for (mechanism, module, more) in [
        ("AWS_MSK_IAM", "IAMLoginModule", &[servers][..]),
        ("OAUTHBEARER", "OAuthBearerLoginModule", &handlers),
    ] {
        let read = |options| sasl(mechanism, &format!("{module} required {options};"), more);
        let settings = read(r#"awsRoleArn="arn:aws:iam::1:role/a" awsDebugCreds=true"#).unwrap();
        assert_eq!(settings.connection["sasl.mechanism"], "OAUTHBEARER");
        let Some(TokenSource::Iam(iam)) = settings.token_source else { panic!() };
        assert_eq!(
            (&*iam.region, &*iam.login.role.unwrap().arn),
            ("eu-west-1", "arn:aws:iam::1:role/a")
        );
        for (options, cause) in [
            ("awsRolArn=canary", "takes only"),
            ("awsRoleArn=a awsRoleSecretAccessKey=canary", "need each other"),
            ("awsRoleArn=a awsStsRegion=canary", "must be a region"),
        ] {
            let halt = read(options).unwrap_err();
            assert!(halt.cause().contains(cause) && !halt.cause().contains("canary"), "{halt}");
        }
    }
}

#[test]
fn a_token_is_asked_for_as_java_does() {
    let url = ("sasl.oauthbearer.token.endpoint.url", "https://idp/token");
    let jaas = r#"OAuthBearerLoginModule required clientId="user!@~'" clientSecret="secret-(*)!"
        scope="a b/c" extension_logicalCluster="lkc-1";"#;
    let endpoint = |more: &[_]| token_endpoint(sasl("OAUTHBEARER", jaas, more).unwrap());

    let plain = endpoint(&[url]);
    assert_eq!(plain.authorization.expose(), "Basic dXNlciFAfic6c2VjcmV0LSgqKSE=");
    assert_eq!(plain.form, "grant_type=client_credentials&scope=a+b%2Fc");
    assert_eq!(plain.extensions, [("logicalCluster".into(), "lkc-1".into())]);

    let encoded = endpoint(&[url, ("sasl.oauthbearer.header.urlencode", "true")]);
    let expected = "Basic dXNlciUyMSU0MCU3RSUyNzpzZWNyZXQtJTI4KiUyOSUyMQ==";
    assert_eq!(encoded.authorization.expose(), expected);
    assert!(endpoint(&[url, ("sasl.oauthbearer.scope", "new")]).form.ends_with("&scope=new"));

    for (mechanism, jaas, more, missing) in [
        ("OAUTHBEARER", jaas, &[][..], "token.endpoint.url"),
        ("OAUTHBEARER", "OAuthBearerLoginModule required clientId=a;", &[url], "clientSecret"),
        ("OAUTHBEARER", &jaas.replace("logicalCluster", "auth"), &[url], "extension_"),
        ("PLAIN", jaas, &[url], "PlainLoginModule"),
    ] {
        assert!(sasl(mechanism, jaas, more).unwrap_err().cause().contains(missing), "{missing}");
    }
}

#[test]
fn an_overrides_jaas_options_win_over_the_settings_beneath_them() {
    let (base, _, warnings) = translate(&[
        ("security.protocol", "SASL_PLAINTEXT"),
        ("sasl.mechanism", "OAUTHBEARER"),
        ("sasl.oauthbearer.token.endpoint.url", "http://idp/token"),
        ("sasl.oauthbearer.client.credentials.client.id", "worker"),
        ("sasl.oauthbearer.client.credentials.client.secret", "its"),
    ]);
    assert!(matches!(&warnings[..], [only] if only.contains("in the clear")), "{warnings:?}");
    let jaas = "OAuthBearerLoginModule required clientId=a clientSecret=b;";
    let merged = base.overridden_by(&translate(&[("sasl.jaas.config", jaas)]).0).unwrap();
    assert_eq!(token_endpoint(merged).authorization.expose(), "Basic YTpi");
}
