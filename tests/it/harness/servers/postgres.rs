//! A PostgreSQL server: the shared one, or a private one for a test that changes the server.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};

use tempfile::TempDir;

use super::launcher::{self, free_port};
use super::session::Session;
use crate::harness::environment::variable;
use crate::harness::process::send_signal;
use crate::harness::wait::wait_until;

/// Who runs the server when the tests run as root, which PostgreSQL refuses to be.
const NOBODY: u32 = 65534;
const LOCALES: &str = "locales";

pub struct Cluster {
    pub port: u16,
    bin: PathBuf,
    /// `None` for the shared server.
    folder: Option<TempDir>,
    server: Option<Child>,
}

impl Cluster {
    /// An open transaction here holds up every other test's slot, so keep those short.
    pub fn shared() -> Self {
        let port = variable("TEST_POSTGRES_PORT").parse().unwrap();
        Self { port, bin: variable("TEST_POSTGRES_BIN").into(), folder: None, server: None }
    }

    /// A server of the shared one's version, with `settings` added to its `postgresql.conf`.
    pub fn private(settings: &[&str]) -> Self {
        Self::create(variable("TEST_POSTGRES_BIN").into(), settings)
    }

    /// Like [`private`](Self::private), on the newest supported version.
    pub fn newest(settings: &[&str]) -> Self {
        Self::create(variable("TEST_POSTGRES_NEWEST_BIN").into(), settings)
    }

    /// Like [`private`](Self::private), unless that would be older than version `major`.
    pub fn at_least(major: u32, settings: &[&str]) -> Self {
        let version = Self::shared().connect("postgres").value("SHOW server_version_num");
        match version.parse::<u32>().unwrap() / 1_0000 >= major {
            true => Self::private(settings),
            false => Self::newest(settings),
        }
    }

    /// A streaming standby of this server.
    pub fn standby(&self) -> Self {
        self.standby_with(&[], &[])
    }

    /// A standby that reads from a new physical slot, and copies failover slots.
    pub fn syncing_standby(&self, slot: &str) -> Self {
        let settings = ["sync_replication_slots = on", "hot_standby_feedback = on"];
        self.standby_with(&["--create-slot", "--slot", slot], &settings)
    }

    fn standby_with(&self, options: &[&str], settings: &[&str]) -> Self {
        let mut standby = Self::empty(self.bin.clone());
        let primary =
            format!("--dbname=host=127.0.0.1 port={} user=postgres dbname=postgres", self.port);
        let usual = [&primary, "--write-recovery-conf", "--checkpoint=fast", "--no-sync"];
        standby.run_on_data("pg_basebackup", &[&usual, options].concat());
        standby.configure(&settings.join("\n"));
        standby.start();
        standby
    }

    /// Waits until this standby has replayed all that `primary` has now.
    pub fn await_replication(&self, primary: &Self) {
        let end = primary.connect("postgres").value("SELECT pg_current_wal_flush_lsn()");
        let (session, has) =
            (self.connect("postgres"), format!("SELECT pg_last_wal_replay_lsn() >= '{end}'"));
        wait_until("the standby to catch up", || session.holds(&has));
    }

    pub fn promote(&self) {
        assert!(self.connect("postgres").holds("SELECT pg_promote(wait_seconds => 180)"));
    }

    /// A copy of this stopped server's disk, with its slots. It has not been started.
    pub fn disk_snapshot(&self) -> Self {
        let copy = Self::empty(self.bin.clone());
        let status =
            Command::new("cp").arg("-a").arg(self.path("data")).arg(copy.path("")).status();
        assert!(status.unwrap().success());
        copy
    }

    /// Changes a setting of the running server.
    pub fn alter(&self, setting: &str, value: &str) {
        let admin = self.connect("postgres");
        admin.sql(&format!("ALTER SYSTEM SET {setting} = '{value}'"));
        admin.sql("SELECT pg_reload_conf()");
        wait_until("the setting to be in force", || {
            admin.value(&format!("SHOW {setting}")) == value
        });
    }

    fn configure(&self, lines: &str) {
        let file = File::options().append(true).open(self.path("data/postgresql.conf"));
        writeln!(file.unwrap(), "{lines}").unwrap();
    }

    fn empty(bin: PathBuf) -> Self {
        // Not under TMPDIR, which may be closed to the server's user.
        let folder = tempfile::Builder::new().prefix("rowferry-test-").tempdir_in("/tmp").unwrap();
        if folder.path().metadata().unwrap().uid() == 0 {
            chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        Self { port: free_port(), bin, folder: Some(folder), server: None }
    }

    fn create(bin: PathBuf, settings: &[&str]) -> Self {
        let mut cluster = Self::empty(bin);
        let mut init = launcher::command("init-postgres", &cluster.path(""));
        assert!(init.arg(&cluster.bin).args(settings).status().unwrap().success());
        cluster.start();
        cluster
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.as_ref().expect("only a private server can be changed").path().join(name)
    }

    /// Puts a file in the data folder, for the server's user alone.
    pub fn write(&self, name: &str, content: &str) {
        let (path, owner) = (self.path("data").join(name), self.path("").metadata().unwrap());
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        chown(&path, Some(owner.uid()), Some(owner.gid())).unwrap();
    }

    /// One of PostgreSQL's programs, in this server's version.
    pub fn program(&self, name: &str) -> Command {
        Command::new(self.bin.join(name))
    }

    /// Runs a program that takes the data folder as `-D`, to its end.
    pub fn run_on_data(&self, name: &str, options: &[&str]) {
        let mut command = self.program(name);
        command.env("LOCPATH", self.path(LOCALES));
        let owner = self.path("").metadata().unwrap();
        command.uid(owner.uid()).gid(owner.gid()).current_dir(self.path(""));
        let output = command.arg("-D").arg(self.path("data")).args(options).output().unwrap();
        assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
    }

    pub fn start(&mut self) {
        let mut command = launcher::command("run-postgres", &self.path(""));
        command.arg(&self.bin).arg(self.port.to_string()).env("LOCPATH", self.path(LOCALES));
        let server = self.server.insert(command.spawn().unwrap());
        wait_until("PostgreSQL to start", || {
            assert_eq!(server.try_wait().unwrap(), None, "PostgreSQL ended");
            Session::open(self.port, "postgres").is_ok()
        });
    }

    /// A clean shutdown, which waits for every replication client to acknowledge what it was sent.
    pub fn stop(&mut self) {
        self.end(libc::SIGINT);
    }

    /// An end without a checkpoint, so that the next start has to recover.
    pub fn crash(&mut self) {
        self.end(libc::SIGQUIT);
    }

    fn end(&mut self, signal: i32) {
        let server = self.server.as_mut().expect("a private server that is running");
        send_signal(server, signal);
        wait_until("PostgreSQL to stop", || server.try_wait().unwrap().is_some());
        self.server = None;
    }

    /// A superuser's connection.
    #[track_caller]
    pub fn connect(&self, database: &str) -> Session {
        Session::open(self.port, database).expect("PostgreSQL is not up; run this with ./dev test")
    }

    /// Builds a locale for this server alone, which restarts.
    pub fn add_locale(&mut self, name: &str) {
        fs::create_dir_all(self.path(LOCALES)).unwrap();
        let mut localedef = Command::new("localedef");
        let (source, charset) = name.split_once('.').unwrap_or((name, "ISO-8859-15"));
        localedef.args(["-i", source, "-f", charset]).arg(self.path(LOCALES).join(name));
        assert!(localedef.status().unwrap().success());
        self.stop();
        self.start();
    }

    pub fn is_shared(&self) -> bool {
        self.folder.is_none()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if self.server.is_some() {
            self.crash();
        }
        if std::thread::panicking() && !self.is_shared() {
            let log = fs::read_to_string(self.path("log")).unwrap_or_default();
            eprintln!("---- log of PostgreSQL on port {} ----\n{log}", self.port);
        }
    }
}
