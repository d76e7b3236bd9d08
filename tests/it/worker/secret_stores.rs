//! References to Kubernetes and to AWS Secrets Manager, for which mocks stand.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Worker, config_with, ledger, path};
use crate::harness::{Authority, CANARY, Process, Scenario, aws, mock};

const ARN: &str = "arn:aws:secretsmanager:us-east-2:1:secret:shop";

fn kubernetes(s: &Scenario, authority: &Authority) -> String {
    let password = BASE64_STANDARD.encode(s.setting("database.password").unwrap());
    let settings = json!({"data": {"port": s.setting("database.port"), "brokers": s.bootstrap}});
    mock::serve(Some(&authority.issue("kubernetes", &["127.0.0.1"])), move |request| match request
        .path
        .strip_prefix("/api/v1/namespaces/shop/")
    {
        _ if request.headers["authorization"] != format!("Bearer {CANARY}") => (401, "".into()),
        Some("secrets/db") => (200, json!({"data": {"password": password}}).to_string()),
        Some("configmaps/places") => (200, settings.to_string()),
        Some(_) => (404, CANARY.into()),
        None => (403, CANARY.into()),
    })
}

/// It throttles the first request.
fn secrets_manager(s: &Scenario, requests: Arc<AtomicUsize>) -> String {
    let secret =
        json!({"username": s.setting("database.user"), "password": s.setting("database.password")});
    mock::serve(None, move |request| {
        let id = serde_json::from_str::<Value>(&request.body).unwrap()["SecretId"].take();
        let scope = if id == ARN { "us-east-2/secretsmanager" } else { "eu-west-1/secretsmanager" };
        assert_eq!(request.headers["x-amz-target"], "secretsmanager.GetSecretValue");
        let error = match id.as_str().unwrap() {
            _ if requests.fetch_add(1, SeqCst) == 0 => "ThrottlingException",
            _ if !aws::is_signed(request, scope, CANARY) => "InvalidSignatureException",
            ARN | "prod/shop" => {
                return (200, json!({"SecretString": secret.to_string()}).to_string());
            }
            _ => "ResourceNotFoundException",
        };
        (400, json!({"__type": error, "Message": CANARY}).to_string())
    })
}

#[test]
fn settings_come_from_kubernetes_and_secrets_manager() {
    let (mut s, authority, requests) = (ledger(), Authority::new(), Arc::<AtomicUsize>::default());
    let api_server = kubernetes(&s, &authority);
    let environment = [
        ("KUBERNETES_SERVICE_HOST", "127.0.0.1".to_owned()),
        ("KUBERNETES_SERVICE_PORT", api_server.rsplit(':').next().unwrap().into()),
        ("KUBERNETES_CERTS_CA_FILE", authority.path.clone()),
        ("KUBERNETES_AUTH_SERVICEACCOUNT_TOKEN", s.file(&format!("{CANARY}\n"))),
        ("KUBERNETES_NAMESPACE", "shop".into()),
        ("AWS_ENDPOINT_URL", secrets_manager(&s, requests.clone())),
        ("AWS_ACCESS_KEY_ID", "AKID".into()),
        ("AWS_SECRET_ACCESS_KEY", CANARY.into()),
        ("ROWFERRY_LOG", "trace".into()),
    ];
    let spawn = |arguments: &[&str], more: &[(&str, &str)]| {
        let mut command = Process::rowferry_command();
        Process::spawn(command.args(arguments).envs(environment.clone()).envs(more.to_vec()))
    };

    // Without a worker, the usual aliases need no declaration.
    let mut alone = config_with(&s, "database.port", "${configmaps:places:port}");
    for (setting, key) in [("database.user", "username"), ("database.password", "password")] {
        alone[setting] =
            json!(format!("${{secretsmanager:{}:{key}?ttl=1}}", ARN.replace(':', "%3A")));
    }
    alone["name"] = json!(s.name);
    let check = ["check", &s.file(&alone.to_string()), "--bootstrap-servers", &s.bootstrap];
    spawn(&check, &[]).expect_exit(0);
    assert_eq!(requests.load(SeqCst), 2);
    let stranger = Authority::new();
    let refusal = spawn(&check, &[("KUBERNETES_CERTS_CA_FILE", &stranger.path)]);
    refusal.expect_exit(2);
    assert!(refusal.log().contains("KUBERNETES_CERTS_CA_FILE"), "{}", refusal.log());

    let file = s.file(&format!(
        "bootstrap.servers=${{maps:shop/places:brokers}}
         group.id={}
         listeners=http://127.0.0.1:0
         session.timeout.ms=120000
         config.providers=kube,maps,aws
         config.providers.kube.class=io.strimzi.kafka.KubernetesSecretConfigProvider
         config.providers.maps.class=io.strimzi.kafka.KubernetesConfigMapConfigProvider
         config.providers.maps.param.allowlist.pattern=none
         config.providers.aws.class=com.github.jcustenborder.kafka.config.aws.SecretsManagerConfigProvider
         config.providers.aws.param.aws.region=eu-west-1
         config.providers.aws.param.secret.prefix=prod",
        s.name
    ));
    let (w, route) = (Worker::ready(spawn(&["worker", &file], &[])), path(&s, "/config"));
    for (reference, cause) in [
        ("${kube:shop/db:pass}", "the key pass,"),
        ("${kube:shop/db}", "without a key"),
        ("${kube:gone:password}", "namespace shop has it"),
        ("${kube:bank/db:password}", "a Role that may get"),
        ("${kube:shop/../configmaps/places:port}", "no name in Kubernetes"),
        ("${maps:shop/places:port}", "allowlist.pattern"),
        ("${secrets:shop/db:password}", "config.providers"),
        ("${aws:gone:password}", "ResourceNotFoundException"),
    ] {
        let message =
            w.refusal(400, "PUT", &route, config_with(&s, "database.password", reference));
        assert!(message.contains(cause), "{message}");
    }
    s.set("database.user", "${aws:shop:username}")
        .set("database.password", "${kube:shop/db:password}");
    w.create(&s);
    w.process.wait_for_log("streaming from");
    s.sql("INSERT INTO ledger VALUES (1)");
    w.assert_ledger(&s);
    assert_eq!(w.get(&route)["database.password"], "${kube:shop/db:password}");
}
