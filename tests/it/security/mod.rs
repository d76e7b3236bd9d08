//! TLS to PostgreSQL, the least privileges, and data that must not be sent. `./dev security` has the
//! logins to Kafka and the registry.

mod certificates;
mod exclusions;
mod iam;
mod least_rights;
mod privileges;
mod protection;
mod schema_rules;
mod secrets;
mod slips;
mod tls;
mod typos;
mod unreadable;

use crate::harness::*;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1)";

/// A role picks its rule by joining the role that the rule names.
const ACCESS: &str = "
    host      all postgres        127.0.0.1/32 trust
    hostssl   all +by_certificate 127.0.0.1/32 cert
    hostssl   all +unasked        127.0.0.1/32 trust
    hostssl   all +plain_only     127.0.0.1/32 reject
    hostnossl all +plain_only     127.0.0.1/32 scram-sha-256
    hostssl   all all             127.0.0.1/32 scram-sha-256
";

/// A server whose certificate is for 127.0.0.1 alone.
fn tls_cluster(authority: &Authority) -> Cluster {
    with_tls(Cluster::private(&[]), authority)
}

fn with_tls(mut cluster: Cluster, authority: &Authority) -> Cluster {
    let server = authority.issue("server", &["127.0.0.1"]);
    let read = |path| std::fs::read_to_string(path).unwrap();
    cluster
        .connect("postgres")
        .sql("CREATE ROLE by_certificate; CREATE ROLE unasked; CREATE ROLE plain_only");
    cluster.stop();
    cluster.write("server.crt", &read(&server.path));
    cluster.write("server.key", &read(&server.key_path));
    cluster.write("root.crt", &read(&authority.path));
    cluster.write("pg_hba.conf", ACCESS);
    cluster.write("postgresql.auto.conf", "ssl = on\nssl_ca_file = 'root.crt'\n");
    cluster.start();
    cluster
}

fn verifying(authority: &Authority) -> Scenario {
    let mut s = Scenario::on(tls_cluster(authority), TABLE);
    s.set("database.sslmode", "verify-full").set("database.sslrootcert", &authority.path);
    s
}

fn join(s: &Scenario, rule: &str) {
    s.cluster.connect("postgres").sql(&format!("GRANT {rule} TO {}", s.name));
}

/// What `check` prints. It opens both kinds of connection.
#[track_caller]
fn checked(s: &Scenario) -> String {
    let check = s.command("check", &[]);
    check.expect_exit(0);
    check.output()
}

#[track_caller]
fn assert_refused(s: &Scenario, code: &str, phrases: &[&str]) {
    let message = s.spawn().expect_refusal(code);
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{phrases:?} in {message}");
}
