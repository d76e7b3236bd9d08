//! One test's world: a database, its owner, a connector and its topics, all under one name.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::checks::assert_folds_to;
use super::environment::{port_in, variable};
use super::kafka::{self, Record};
use super::process::{CANARY, Process};
use super::proxy::Proxy;
use super::servers::database::Database;
use super::servers::postgres::Cluster;
use super::servers::session::Session;

#[derive(Clone, Copy, Debug)]
pub enum Server {
    Postgres,
    Mysql,
    Kafka,
    Registry,
}

/// Removes what it made when dropped. The connector captures every table of the database, as a
/// user who has the privileges that the manual asks for and no others.
pub struct Scenario<D: Database = Cluster> {
    /// The name of the database, role, slot, connector and topic prefix.
    pub name: String,
    /// The owner's connection. On PostgreSQL, `RESET ROLE` makes it a superuser's; on MySQL it is one.
    pub db: Session,
    pub cluster: D,
    /// What rowferry is given as `--bootstrap-servers`.
    pub bootstrap: String,
    config: BTreeMap<String, String>,
    folder: TempDir,
}

impl<D: Database> Scenario<D> {
    #[track_caller]
    pub fn on(cluster: D, sql: &str) -> Self {
        let name = format!("test_{:012x}", fastrand::u64(..1 << 48));
        let password = format!("password-{CANARY}");
        let settings = cluster.create(&name, &password);
        let mut scenario = Self {
            db: cluster.connect_as_owner(&name),
            name: name.clone(),
            cluster,
            bootstrap: variable("TEST_KAFKA"),
            config: BTreeMap::new(),
            folder: TempDir::new().unwrap(),
        };
        for (key, value) in settings {
            scenario.set(key, value);
        }
        scenario.set("database.hostname", "127.0.0.1").set("database.password", password);
        scenario.set("database.user", &name).set("topic.prefix", &name);
        for key in ["key.converter", "value.converter"] {
            scenario.set(key, "io.confluent.connect.avro.AvroConverter");
        }
        for server in [D::SERVER, Server::Registry] {
            scenario.point_at(server, scenario.port_of(server));
        }
        scenario.sql(sql);
        scenario
    }

    /// Changes a connector setting for the runs that start from now on.
    pub fn set(&mut self, key: &str, value: impl ToString) -> &mut Self {
        self.config.insert(key.to_owned(), value.to_string());
        self
    }

    /// For a test of how a change is noticed, or of a repair by hand.
    pub fn without_healing(mut self) -> Self {
        self.set("healing.enabled", false);
        self
    }

    /// For a test of the changes that halt under this policy.
    pub fn halting(mut self) -> Self {
        self.set("schema.change.policy", "halt");
        self
    }

    pub fn unset(&mut self, key: &str) -> &mut Self {
        self.config.remove(key).expect("a setting that is set");
        self
    }

    pub fn setting(&self, key: &str) -> Option<&str> {
        self.config.get(key).map(String::as_str)
    }

    pub fn is_set(&self, key: &str) -> bool {
        self.config.contains_key(key)
    }

    fn port_of(&self, server: Server) -> u16 {
        match server {
            Server::Postgres | Server::Mysql => self.cluster.port(),
            Server::Kafka => port_in("TEST_KAFKA"),
            Server::Registry => port_in("TEST_REGISTRY"),
        }
    }

    /// Makes rowferry look for `server` on another loopback port.
    pub fn point_at(&mut self, server: Server, port: u16) {
        match server {
            Server::Postgres | Server::Mysql => _ = self.set("database.port", port),
            Server::Kafka => self.bootstrap = format!("127.0.0.1:{port}"),
            Server::Registry => {
                let real = format!(":{}", self.port_of(server));
                let url = variable("TEST_REGISTRY").replace(&real, &format!(":{port}"));
                self.set("key.converter.schema.registry.url", &url);
                self.set("value.converter.schema.registry.url", &url);
            }
        }
    }

    /// Puts a proxy between rowferry and `server`. The test's own connections bypass it.
    pub fn proxy(&mut self, server: Server) -> Proxy {
        let proxy = self.closed_proxy(server);
        proxy.resume();
        proxy
    }

    /// A proxy that refuses connections until it is resumed.
    pub fn closed_proxy(&mut self, server: Server) -> Proxy {
        let proxy = Proxy::closed(server, self.port_of(server));
        self.point_at(server, proxy.port());
        if matches!(server, Server::Mysql) {
            self.set("database.ssl.mode", "disabled");
        }
        proxy
    }

    /// Runs statements as the owner. See [`Session::sql`].
    #[track_caller]
    pub fn sql(&self, sql: &str) {
        self.db.sql(sql);
    }

    /// Another connection of the owner's.
    pub fn connect(&self) -> Session {
        self.cluster.connect_as_owner(&self.name)
    }

    /// Writes a file that lasts as long as the scenario, and returns its path.
    pub fn file(&self, contents: &str) -> String {
        let path = self.folder.path().join(format!("{}.json", fastrand::u64(..)));
        fs::write(&path, contents).unwrap();
        path.into_os_string().into_string().unwrap()
    }

    pub fn connector_file(&self) -> String {
        self.file(&json!({"name": self.name, "config": self.config}).to_string())
    }

    /// Starts `rowferry SUBCOMMAND FILE --bootstrap-servers … OPTIONS`.
    pub fn command(&self, subcommand: &str, options: &[&str]) -> Process {
        let file = self.connector_file();
        let arguments = [subcommand, &file, "--bootstrap-servers", &self.bootstrap];
        Process::rowferry(&[&arguments, options].concat())
    }

    /// Starts `rowferry run`.
    pub fn spawn(&self) -> Process {
        self.command("run", &[])
    }

    /// Starts `rowferry run`, and waits until it streams.
    #[track_caller]
    pub fn start(&self) -> Process {
        let run = self.spawn();
        run.wait_for_log("streaming");
        run
    }

    /// Also waits for the backfill, so that what is written next arrives by the stream alone.
    #[track_caller]
    pub fn start_and_backfill(&self) -> Process {
        let run = self.start();
        run.wait_for_log("backfill complete");
        run
    }

    /// Waits until Kafka has everything that has been committed so far.
    #[track_caller]
    pub fn catch_up(&self, run: &Process) {
        let position = D::end_of_log(self);
        run.wait_until("the connector to catch up", || D::has_passed(self, &position));
    }

    /// The topic of `table`, which is in the default schema unless it names another.
    pub fn topic(&self, table: &str) -> String {
        format!("{}.{}", self.name, self.qualified(table))
    }

    /// The name by which settings, commands and messages know `table`.
    pub fn qualified(&self, table: &str) -> String {
        if table.contains('.') {
            return table.to_owned();
        }
        format!("{}.{table}", D::schema(&self.name))
    }

    pub fn state_topic(&self) -> String {
        format!("rowferry.{}.state", self.name)
    }

    /// The committed records of `table`'s topic.
    pub fn records(&self, table: &str) -> Vec<Record> {
        kafka::read(&self.topic(table))
    }

    /// The rows of a table or subquery. They compare equal to row images for integers and text,
    /// and on PostgreSQL for booleans, uuid and bytea.
    #[track_caller]
    pub fn rows(&self, table: &str) -> Vec<Value> {
        self.db.rows(table)
    }

    #[track_caller]
    pub fn assert_topic_equals_table(&self, table: &str) {
        assert_folds_to(&self.records(table), &self.rows(table));
    }
}

impl<D: Database> Drop for Scenario<D> {
    fn drop(&mut self) {
        kafka::delete_topics(&self.name);
        self.cluster.remove(&self.name);
    }
}
