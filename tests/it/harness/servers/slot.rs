//! What only a scenario on PostgreSQL has: a role, a slot and publications.

use std::collections::BTreeMap;

use super::database::Database;
use super::postgres::Cluster;
use super::session::Session;
use crate::harness::kafka;
use crate::harness::scenario::{Scenario, Server};

impl Database for Cluster {
    const SERVER: Server = Server::Postgres;

    fn shared() -> Self {
        Self::shared()
    }

    fn own() -> Self {
        Self::private(&[])
    }

    fn port(&self) -> u16 {
        self.port
    }

    fn create(&self, name: &str, password: &str) -> Vec<(&'static str, String)> {
        let admin = self.connect("postgres");
        admin.sql(&format!("CREATE ROLE {name} LOGIN REPLICATION PASSWORD '{password}'"));
        admin.sql(&format!("CREATE DATABASE {name} OWNER {name}"));
        vec![
            ("connector.class", "io.debezium.connector.postgresql.PostgresConnector".into()),
            ("plugin.name", "pgoutput".into()),
            ("database.dbname", name.into()),
            ("slot.name", name.into()),
        ]
    }

    fn remove(&self, name: &str) {
        if self.is_shared()
            && let Ok(admin) = Session::open(self.port, "postgres")
        {
            // An active slot keeps its database.
            let _ = admin.try_sql(&format!(
                "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity \
                 WHERE datname = '{name}'"
            ));
            let _ = admin.try_sql(&format!("DROP DATABASE {name} WITH (FORCE)"));
            let _ = admin.try_sql(&format!("DROP ROLE {name}"));
        }
    }

    fn connect_as_owner(&self, name: &str) -> Session {
        let session = self.connect(name);
        session.sql(&format!("SET ROLE {name}"));
        session
    }

    fn schema(_: &str) -> &str {
        "public"
    }

    fn end_of_log(scenario: &Scenario) -> String {
        scenario.position()
    }

    fn has_passed(scenario: &Scenario, position: &str) -> bool {
        scenario.slot_has_reached(position)
    }

    fn series(first: i64, last: i64) -> String {
        format!("generate_series({first}, {last}) AS series(g)")
    }
}

impl Scenario {
    /// A database on the shared server, set up by `sql`.
    #[track_caller]
    pub fn new(sql: &str) -> Self {
        Self::on(Cluster::shared(), sql)
    }

    /// The end of the log, which is past everything committed so far.
    pub fn position(&self) -> String {
        self.db.value("SELECT pg_current_wal_flush_lsn()")
    }

    /// An expression over this connector's row of `pg_replication_slots`, if there is one.
    #[track_caller]
    pub fn slot(&self, expression: &str) -> Option<String> {
        let slots = "pg_replication_slots WHERE database = current_database()";
        let name = self.setting("slot.name").unwrap_or("debezium");
        self.db.values(&format!("SELECT {expression} FROM {slots} AND slot_name = '{name}'")).pop()
    }

    pub fn slot_has_reached(&self, position: &str) -> bool {
        self.slot(&format!("confirmed_flush_lsn >= '{position}'")).is_some_and(|is| is == "t")
    }

    /// Drops the slot, once the server has noticed that its reader is gone.
    pub fn drop_slot(&self) {
        let drop = format!("SELECT pg_drop_replication_slot('{}')", self.name);
        crate::harness::wait_until("the slot to be free", || self.db.try_sql(&drop).is_ok());
    }

    pub fn create_slot(&self) {
        self.sql(&format!(
            "SELECT pg_create_logical_replication_slot('{}', 'pgoutput')",
            self.name
        ));
    }

    /// No slot, publication or topic exists.
    #[track_caller]
    pub fn assert_nothing_created(&self) {
        assert_eq!(self.slot("slot_name"), None);
        assert_eq!(self.db.values("SELECT pubname FROM pg_publication"), [""; 0]);
        assert_eq!(kafka::topics(&self.name), BTreeMap::new());
    }
}
