//! A child process, usually rowferry, whose output a test can wait for.

use std::cell::RefCell;
use std::fs;
use std::process::{Child, Command, ExitStatus, Stdio};

use tempfile::NamedTempFile;

use super::wait::{wait_for, wait_until};

/// Part of every password, and of the rows of tests that provoke errors. No log may show it.
pub const CANARY: &str = "canary7f3a";

const LOG_LINES_SHOWN: usize = 60;

/// Killed when dropped. Its log is then shown if the test failed, or else checked for leaks.
pub struct Process {
    child: RefCell<Child>,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    /// Starts rowferry with these arguments, and none from the developer's environment.
    pub fn rowferry(arguments: &[&str]) -> Self {
        Self::spawn(Self::rowferry_command().args(arguments))
    }

    pub fn rowferry_command() -> Command {
        // Another build can be named, to see a new test fail on it.
        let other = std::env::var("TEST_BINARY");
        let mut command = Command::new(other.as_deref().unwrap_or(env!("CARGO_BIN_EXE_rowferry")));
        let is_ours =
            |name: &str| ["ROWFERRY_", "AWS_", "KUBERNETES_"].iter().any(|it| name.starts_with(it));
        for (name, _) in std::env::vars().filter(|(name, _)| is_ours(name)) {
            command.env_remove(name);
        }
        // Nor may it find the developer's credentials, or ask a metadata address for any.
        command.env("AWS_CONFIG_FILE", "/dev/null").env("AWS_SHARED_CREDENTIALS_FILE", "/dev/null");
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        command
    }

    pub fn spawn(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(Stdio::null());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self { child: RefCell::new(command.spawn().unwrap()), stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.borrow().id()
    }

    /// Standard error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// Standard output so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    fn status(&self) -> Option<ExitStatus> {
        self.child.borrow_mut().try_wait().unwrap()
    }

    pub fn is_running(&self) -> bool {
        self.status().is_none()
    }

    /// Polls until `poll` gives a value, and fails at once if the process ends without one.
    #[track_caller]
    pub fn wait_for<T>(&self, what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
        let outcome = wait_for(what, || {
            let status = self.status();
            poll().map(Ok).or(status.map(Err))
        });
        match outcome {
            Ok(value) => value,
            Err(status) => panic!("the process ended ({status}) while we waited for {what}"),
        }
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        self.wait_for(what, || holds().then_some(()));
    }

    /// The first log line that contains `text`.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        self.wait_for(&format!("{text:?} in the log"), || {
            self.log().lines().find(|line| line.contains(text)).map(str::to_owned)
        })
    }

    #[track_caller]
    pub fn expect_exit(&self, code: i32) {
        let status = wait_for("the process to end", || self.status());
        assert_eq!(status.code(), Some(code), "{status}");
    }

    /// Waits for exit code 3, and returns the message with that halt code.
    #[track_caller]
    pub fn expect_halt(&self, code: &str) -> String {
        self.expect_exit(3);
        self.only_message(code)
    }

    /// Waits for exit code 2, and returns the message with that halt code.
    #[track_caller]
    pub fn expect_refusal(&self, code: &str) -> String {
        self.expect_exit(2);
        self.only_message(code)
    }

    #[track_caller]
    fn only_message(&self, code: &str) -> String {
        let (log, tag) = (self.log(), format!("[{code}] "));
        assert_eq!(log.matches(&tag).count(), 1, "messages that start with {tag}");
        let message = &log[log.find(&tag).unwrap()..];
        assert!(message.contains("Remedy: "), "no remedy in {message}");
        commands_in(message);
        message.to_owned()
    }

    #[track_caller]
    pub fn signal(&self, signal: i32) {
        assert!(self.is_running(), "the process had already ended");
        send_signal(&mut self.child.borrow_mut(), signal);
    }

    /// SIGTERM, which has to end it with exit code 0.
    #[track_caller]
    pub fn stop(&self) {
        self.signal(libc::SIGTERM);
        self.expect_exit(0);
    }

    /// SIGKILL.
    #[track_caller]
    pub fn kill(&self) {
        self.signal(libc::SIGKILL);
        wait_until("the process to die", || !self.is_running());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let child = self.child.get_mut();
        send_signal(child, libc::SIGKILL);
        let (id, status) = (child.id(), child.wait().unwrap());
        let log = self.log();
        if std::thread::panicking() {
            let lines: Vec<_> = log.lines().collect();
            let shown = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
            eprintln!("---- log of process {id} ({status}) ----\n{shown}");
        } else {
            assert!(!log.contains(CANARY), "the log shows a row value or a password:\n{log}");
            assert!(!log.contains("panicked"), "the process panicked:\n{log}");
        }
    }
}

/// Does nothing to a child that has ended, whose id may be someone else's by now.
pub fn send_signal(child: &mut Child, signal: i32) {
    if child.try_wait().unwrap().is_none() {
        // SAFETY: `kill` takes no pointers, and the id is ours until we reap the child.
        assert_eq!(unsafe { libc::kill(child.id().try_into().unwrap(), signal) }, 0);
    }
}

/// Each command of a remedy that addresses a connector. None may have a placeholder left.
#[track_caller]
pub fn commands_in(message: &str) -> Vec<String> {
    let quoted = message.split("`rowferry ").skip(1).filter_map(|rest| rest.split_once('`'));
    let commands = quoted.map(|(arguments, _)| format!("rowferry {arguments}"));
    let commands = Vec::from_iter(commands.filter(|command| command.split(' ').count() > 2));
    assert!(commands.iter().all(|it| !it.contains(" FILE")), "a placeholder is left in {message}");
    commands
}
