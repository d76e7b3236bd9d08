//! A MySQL or MariaDB server: the shared one, or a private one for a test that changes the server.

use std::fs;
use std::path::PathBuf;
use std::process::Child;

use serde_json::Value;
use tempfile::TempDir;

use super::database::Database;
use super::launcher::{self, free_port};
use super::session::Session;
use crate::harness::environment::variable;
use crate::harness::kafka;
use crate::harness::process::send_signal;
use crate::harness::scenario::{Scenario, Server};
use crate::harness::wait::wait_until;

/// The servers differ in what their binlog says of its transactions and its rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Build {
    WithGtids,
    Stock,
    Mariadb,
}

pub struct Mysql {
    pub port: u16,
    pub build: Build,
    /// What a private server's next start is given beside `scripts/my.cnf`.
    pub options: Vec<String>,
    /// `None` for the shared server.
    folder: Option<TempDir>,
    server: Option<Child>,
}

impl Build {
    fn of_shared() -> Self {
        match &*variable("MYSQL_VERSION") {
            "stock" => Self::Stock,
            "mariadb" => Self::Mariadb,
            _ => Self::WithGtids,
        }
    }

    fn variable(self, name: &str) -> String {
        variable(&format!(
            "TEST_{}_{name}",
            if self == Self::Mariadb { "MARIADB" } else { "MYSQL" }
        ))
    }
}

impl Mysql {
    /// A server of the shared one's version, with these options for `mysqld`.
    pub fn private(options: &[&str]) -> Self {
        Self::of(Build::of_shared(), options)
    }

    pub fn of(build: Build, options: &[&str]) -> Self {
        let folder = tempfile::Builder::new().prefix("rowferry-test-").tempdir().unwrap();
        let mut init = launcher::command("init-mysql", folder.path());
        assert!(init.arg(build.variable("TEMPLATE")).status().unwrap().success());
        let options = options.iter().map(|&option| option.to_owned()).collect();
        let mut mysql =
            Self { port: free_port(), build, options, folder: Some(folder), server: None };
        mysql.start();
        mysql
    }

    /// A read-only replica of this private server, which has caught up with it.
    pub fn replica(&self) -> Self {
        let port = self.port;
        let (replica, start) = match self.build {
            Build::Mariadb => (
                Self::of(Build::Mariadb, &["--log-slave-updates"]),
                format!(
                    "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {port}, MASTER_USER = 'root',
                     MASTER_USE_GTID = slave_pos, MASTER_CONNECT_RETRY = 1; START REPLICA; SET GLOBAL read_only = ON"
                ),
            ),
            _ => (
                Self::of(Build::WithGtids, &[]),
                format!(
                    "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {port}, SOURCE_USER = 'root',
                     SOURCE_AUTO_POSITION = 1, SOURCE_CONNECT_RETRY = 1; START REPLICA; SET GLOBAL super_read_only = ON"
                ),
            ),
        };
        replica.connect("mysql").sql(&start);
        replica.await_replication(self);
        replica
    }

    /// Waits until this replica has all that `source` has now.
    pub fn await_replication(&self, source: &Self) {
        let has = match self.build {
            Build::Mariadb => format!("SELECT MASTER_GTID_WAIT('{}', 0) = 0", source.executed()),
            _ => format!("SELECT GTID_SUBSET('{}', @@gtid_executed)", source.executed()),
        };
        let session = self.connect("mysql");
        wait_until("the replica to catch up", || session.holds(&has));
    }

    pub fn promote(&self) {
        self.connect("mysql").sql("STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = OFF");
    }

    pub fn executed(&self) -> String {
        let variable =
            if self.build == Build::Mariadb { "gtid_binlog_pos" } else { "gtid_executed" };
        self.connect("mysql").value(&format!("SELECT @@{variable}"))
    }

    /// How many GTIDs the server has executed, which is what a stored position counts.
    pub fn position(&self) -> u64 {
        count(&self.executed())
    }

    /// The binlog's last file, and its length.
    pub fn end(&self) -> (String, u64) {
        let last = self.connect("mysql").columns("SHOW BINARY LOGS").pop().unwrap();
        (last[0].clone(), last[1].parse().unwrap())
    }

    /// A file in a private server's folder, such as `data/ca.pem`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.as_ref().expect("only a private server can be changed").path().join(name)
    }

    pub fn start(&mut self) {
        let mut command = launcher::command("run-mysql", &self.path(""));
        command.env("MYSQL_VERSION", if self.build == Build::Stock { "stock" } else { "" });
        command.args([self.build.variable("BIN"), self.port.to_string()]);
        command.arg(format!("--server-id={}", self.port)).args(&self.options);
        let server = self.server.insert(command.spawn().unwrap());
        wait_until("MySQL to start", || {
            assert_eq!(server.try_wait().unwrap(), None, "MySQL ended");
            Session::open_mysql(self.port, "mysql").is_ok()
        });
    }

    /// An end after which the next start has to recover. Nothing that was committed is lost.
    pub fn crash(&mut self) {
        self.connect("mysql").sql("FLUSH NO_WRITE_TO_BINLOG ENGINE LOGS");
        self.kill();
    }

    pub fn kill(&mut self) {
        let server = self.server.as_mut().expect("a private server that is running");
        send_signal(server, libc::SIGKILL);
        wait_until("MySQL to stop", || server.try_wait().unwrap().is_some());
        self.server = None;
    }

    /// Root's connection.
    #[track_caller]
    pub fn connect(&self, database: &str) -> Session {
        Session::open_mysql(self.port, database).expect("MySQL is not up; run this with ./dev test")
    }
}

fn count(gtids: &str) -> u64 {
    let size = |interval: &str| {
        let (first, last) = interval.split_once('-').unwrap_or((interval, interval));
        Some(last.parse::<u64>().ok()? + 1 - first.parse::<u64>().ok()?)
    };
    // UUIDs and tags are no numbers.
    gtids.split([':', ',']).filter_map(size).sum()
}

impl Drop for Mysql {
    fn drop(&mut self) {
        if self.server.is_some() {
            self.kill();
        }
        if std::thread::panicking() && self.folder.is_some() {
            let log = fs::read_to_string(self.path("log")).unwrap_or_default();
            eprintln!("---- log of MySQL on port {} ----\n{log}", self.port);
        }
    }
}

impl Database for Mysql {
    const SERVER: Server = Server::Mysql;

    /// Every connector here reads every test's binlog, so odd or bulky events need a private server.
    fn shared() -> Self {
        let port = variable("TEST_MYSQL_PORT").parse().unwrap();
        Self { port, build: Build::of_shared(), options: Vec::new(), folder: None, server: None }
    }

    fn own() -> Self {
        Self::private(&[])
    }

    fn port(&self) -> u16 {
        self.port
    }

    fn create(&self, name: &str, password: &str) -> Vec<(&'static str, String)> {
        self.connect("mysql").sql(&format!(
            "CREATE DATABASE {name}; CREATE USER {name} IDENTIFIED BY '{password}';
             GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {name};
             GRANT SELECT, LOCK TABLES ON {name}.* TO {name}"
        ));
        vec![
            ("connector.class", "io.debezium.connector.mysql.MySqlConnector".into()),
            ("database.include.list", name.into()),
            ("database.server.id", fastrand::u32(100_000..1 << 31).to_string()),
        ]
    }

    fn remove(&self, name: &str) {
        if self.folder.is_none()
            && let Ok(admin) = Session::open_mysql(self.port, "mysql")
        {
            // An open transaction keeps its database.
            let users =
                format!("SELECT id FROM information_schema.processlist WHERE db = '{name}'");
            for id in admin.values(&users) {
                let _ = admin.try_sql(&format!("KILL {id}"));
            }
            let _ = admin.try_sql(&format!(
                "SET lock_wait_timeout = 30; DROP USER {name}; DROP DATABASE {name}"
            ));
        }
    }

    fn connect_as_owner(&self, name: &str) -> Session {
        self.connect(name)
    }

    fn schema(name: &str) -> &str {
        name
    }

    fn end_of_log(scenario: &Scenario<Self>) -> String {
        let server = &scenario.cluster;
        let (file, offset) =
            if server.build == Build::Stock { server.end() } else { Default::default() };
        format!("{file} {offset} {}", server.executed())
    }

    fn has_passed(scenario: &Scenario<Self>, position: &str) -> bool {
        let [file, offset, gtids] = Vec::from_iter(position.splitn(3, ' '))[..] else {
            unreachable!()
        };
        let token = scenario.checkpoint()["binlog"].take();
        let numbers = |gtids: &str| {
            gtids
                .split(',')
                .filter_map(|it| it.rsplit_once('-')?.1.parse::<u64>().ok())
                .sum::<u64>()
        };
        match (token["gtids"].as_str(), token["domains"].as_str(), token["at"]["file"].as_str()) {
            (Some(passed), ..) => count(passed) >= count(gtids),
            (_, Some(passed), _) => numbers(passed) >= numbers(gtids),
            (.., stored) => {
                !file.is_empty()
                    && (stored, token["at"]["offset"].as_u64()) >= (Some(file), offset.parse().ok())
            }
        }
    }

    fn series(first: i64, last: i64) -> String {
        format!(
            "(WITH RECURSIVE n (g) AS (SELECT {first} UNION ALL SELECT g + 1 FROM n WHERE g < {last}) \
              SELECT g FROM n) AS series"
        )
    }
}

impl Scenario<Mysql> {
    /// A database on the shared server, set up by `sql`.
    #[track_caller]
    pub fn mysql(sql: &str) -> Self {
        Self::on(Mysql::shared(), sql)
    }

    /// How many GTIDs the committed checkpoint has passed.
    pub fn stored_position(&self) -> Option<u64> {
        self.checkpoint()["position"]["lsn"].as_u64()
    }

    fn checkpoint(&self) -> Value {
        let records = kafka::read_visible_text(&self.state_topic());
        records
            .into_iter()
            .rfind(|record| record.key == "checkpoint")
            .map(|it| it.value)
            .unwrap_or_default()
    }
}
