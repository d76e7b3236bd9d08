//! MSK's IAM login. A proxy judges each token as MSK does, and a mock stands for STS.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use crate::harness::*;

const ROLE: &str =
    r#"awsRoleArn="arn:aws:iam::1:role/ferry" awsRoleExternalId=shop awsStsRegion="us-east-2""#;

/// Each access key's secret.
fn secret(id: &str) -> String {
    format!("{id}-{CANARY}")
}

/// Gives the key `OWN` a new key of the role each time, which is about to expire.
fn sts() -> String {
    let mut count = 0;
    mock::serve(None, move |request| {
        let asked = ["role%2Fferry", "ExternalId=shop", "RoleSessionName=aws-msk-iam-auth"];
        if !aws::is_signed(request, "us-east-2/sts", &secret("OWN"))
            || !asked.iter().all(|part| request.body.contains(part))
        {
            return (
                403,
                "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>".into(),
            );
        }
        count += 1;
        let (id, expiry) =
            (format!("ROLE{count}"), jiff::Timestamp::now() + jiff::SignedDuration::from_secs(60));
        let key = format!(
            "<AccessKeyId>{id}</AccessKeyId><SecretAccessKey>{}</SecretAccessKey>\
             <SessionToken>a/+={CANARY}</SessionToken><Expiration>{expiry}</Expiration>",
            secret(&id)
        );
        let result =
            format!("<AssumeRoleResult><Credentials>{key}</Credentials></AssumeRoleResult>");
        (200, format!("<AssumeRoleResponse>{result}</AssumeRoleResponse>"))
    })
}

/// The access key that has signed a token for this cluster.
fn signer(said: &str) -> Option<String> {
    let token = said.split('\x01').find_map(|part| part.strip_prefix("auth=Bearer "))?;
    let url = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
    let url = url.strip_prefix("https://")?;
    let (host, query) = aws::parts_of(url);
    let id = query["X-Amz-Credential"].split("%2F").next()?;
    let is_valid = aws::is_presigned(url, "eu-west-1/kafka-cluster", &secret(id))
        && (host, query["Action"]) == ("kafka.eu-west-1.amazonaws.com", "kafka-cluster%3AConnect")
        && query["X-Amz-Expires"] == "900"
        && query.contains_key("X-Amz-Security-Token") == id.starts_with("ROLE");
    is_valid.then(|| id.to_owned())
}

#[test]
fn a_role_or_a_profile_logs_in_under_javas_settings_and_no_one_else_does() {
    let mut s = Scenario::new("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let (broker, logins) = (s.proxy(Server::Kafka), Arc::new(AtomicUsize::new(0)));
    let count = logins.clone();
    let mut login = services::login("OAUTHBEARER", move |said| {
        match (count.fetch_add(1, SeqCst), signer(said)) {
            (0..3, _) => Err("[1a]: Too many connects"),
            (_, Some(id)) if id != "OWN" => Ok(0),
            _ => Err("[1a]: Access denied"),
        }
    });
    broker.intercept(move |message| {
        login(message);
        Verdict::Forward
    });
    s.set("producer.override.security.protocol", "SASL_PLAINTEXT");
    s.set("producer.override.sasl.mechanism", "AWS_MSK_IAM");
    let handler = "software.amazon.msk.auth.iam.IAMClientCallbackHandler";
    s.set("producer.override.sasl.client.callback.handler.class", handler);
    let profile =
        format!("[shop]\naws_access_key_id=SHOP\naws_secret_access_key={}", secret("SHOP"));
    let environment = [
        ("AWS_ACCESS_KEY_ID", "OWN".to_owned()),
        ("AWS_SECRET_ACCESS_KEY", secret("OWN")),
        ("AWS_ENDPOINT_URL", sts()),
        ("AWS_REGION", "eu-west-1".into()),
        ("AWS_SHARED_CREDENTIALS_FILE", s.file(&profile)),
        ("ROWFERRY_LOG", "trace".into()),
    ];
    let spawn = |s: &mut Scenario, options: &str| {
        let jaas = format!("software.amazon.msk.auth.iam.IAMLoginModule required {options};");
        s.set("producer.override.sasl.jaas.config", jaas);
        let arguments = ["run", &s.connector_file(), "--bootstrap-servers", &s.bootstrap];
        Process::spawn(Process::rowferry_command().args(arguments).envs(environment.clone()))
    };

    for (id, options) in [(2, ROLE), (3, "awsProfileName=shop")] {
        let run = spawn(&mut s, options);
        run.wait_for_log("streaming from");
        s.sql(&format!("INSERT INTO t VALUES ({id})"));
        s.catch_up(&run);
        assert!(!run.log().contains("X-Amz") && !run.log().contains("aHR0cHM6"));
        run.stop();
    }
    s.assert_topic_equals_table("t");
    assert!(spawn(&mut s, "").expect_refusal("auth-failed").contains("kafka-cluster:Connect"));

    let before = logins.load(SeqCst);
    let run = spawn(&mut s, &ROLE.replace("shop", "other"));
    assert!(run.wait_for_log("no AWS credentials can be had").contains("AccessDenied"));
    assert_eq!(logins.load(SeqCst), before);
}
