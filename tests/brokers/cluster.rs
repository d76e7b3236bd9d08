//! Three brokers on loopback, each also a controller, which a test can kill, freeze and start.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Child;

use tempfile::TempDir;

use crate::harness::{kafka, launcher, wait_until};

const IDS: [i32; 3] = [1, 2, 3];
const JAVA_OPTIONS: [&str; 3] = ["-Xmx320m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"];

pub struct Brokers {
    folder: TempDir,
    /// For clients, and then for controllers.
    ports: [u16; 6],
    processes: [Option<Child>; 3],
}

impl Brokers {
    pub fn start() -> Self {
        let mut ports = BTreeSet::new();
        while ports.len() < 6 {
            ports.insert(launcher::free_port());
        }
        let ports = Vec::from_iter(ports).try_into().unwrap();
        let mut brokers =
            Self { folder: TempDir::new().unwrap(), ports, processes: [None, None, None] };
        for (id, mut init) in IDS.map(|id| (id, brokers.init(id))) {
            assert!(init.wait().unwrap().success(), "{}", brokers.log(id));
        }
        brokers.heal();
        brokers
    }

    pub fn bootstrap(&self) -> String {
        IDS.map(|id| self.address(id)).join(",")
    }

    fn address(&self, id: i32) -> String {
        format!("127.0.0.1:{}", self.ports[index(id)])
    }

    fn folder(&self, id: i32) -> PathBuf {
        self.folder.path().join(id.to_string())
    }

    fn log(&self, id: i32) -> String {
        fs::read_to_string(self.folder(id).join("log")).unwrap()
    }

    fn init(&self, id: i32) -> Child {
        fs::create_dir(self.folder(id)).unwrap();
        let controllers = IDS.map(|id| self.ports[3 + index(id)].to_string()).join(",");
        let mut command = launcher::command("init-kafka", &self.folder(id));
        command.args([id.to_string(), self.ports[index(id)].to_string(), controllers]);
        command.arg(include_str!("../../scripts/kafka-cluster.properties")).spawn().unwrap()
    }

    fn run(&self, id: i32) -> Child {
        // Emptied, so that the line of an earlier start is not taken for this one's.
        File::create(self.folder(id).join("log")).unwrap();
        let mut command = launcher::command("run-kafka", &self.folder(id));
        // SAFETY: `prctl` may be called after a fork. No broker then outlives an interrupted suite.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            })
        };
        command.args(JAVA_OPTIONS).spawn().unwrap()
    }

    /// Starts the brokers that are dead, and thaws those that are frozen.
    pub fn heal(&mut self) {
        for id in IDS {
            if self.processes[index(id)].is_none() {
                self.processes[index(id)] = Some(self.run(id));
            }
            self.signal(id, libc::SIGCONT);
        }
        for id in IDS {
            wait_until("a broker to start", || {
                let (log, process) = (self.log(id), self.processes[index(id)].as_mut().unwrap());
                assert_eq!(process.try_wait().unwrap(), None, "broker {id} has ended:\n{log}");
                log.contains("Kafka Server started")
            });
        }
    }

    pub fn kill(&mut self, id: i32) {
        let mut process = self.processes[index(id)].take().unwrap();
        process.kill().unwrap();
        process.wait().unwrap();
    }

    /// Its connections stay open, and new ones are still accepted.
    pub fn freeze(&self, id: i32) {
        self.signal(id, libc::SIGSTOP);
    }

    fn signal(&self, id: i32, signal: i32) {
        let process = self.processes[index(id)].as_ref().unwrap().id().try_into().unwrap();
        // SAFETY: `kill` takes no pointers, and the id is ours until we reap the child.
        assert_eq!(unsafe { libc::kill(process, signal) }, 0);
    }

    /// Whether the coordinator still knows this transactional id.
    pub fn knows_transactional_id(&self, id: &str) -> bool {
        // ListTransactions, with no filter.
        let answer = self.ask(leader_of(crate::TRANSACTIONS), 66, &[1, 1, 0]);
        assert_eq!(answer[9..11], [0, 0], "its error code");
        memchr::memmem::find(&answer, id.as_bytes()).is_some()
    }

    /// Whether the leader of the topic's first partition remembers any producer.
    pub fn knows_a_producer_of(&self, topic: &str) -> bool {
        let length = u8::try_from(topic.len() + 1).unwrap();
        // DescribeProducers, of partition 0.
        let request = [&[2, length], topic.as_bytes(), &[2, 0, 0, 0, 0, 0, 0]].concat();
        let answer = self.ask(leader_of(topic), 61, &request);
        let partition = &answer[12 + topic.len()..];
        assert_eq!(partition[4..6], [0, 0], "its error code");
        // After an error message that is null or empty, the number of producers plus one.
        partition[7] > 1
    }

    /// Version 0 of a request that librdkafka lacks. The answer starts with its correlation id.
    fn ask(&self, id: i32, api: u8, body: &[u8]) -> Vec<u8> {
        let request = [&[0, api, 0, 0, 0, 0, 0, 1, 0, 0, 0], body].concat();
        let mut stream = TcpStream::connect(self.address(id)).unwrap();
        let mut length = u32::try_from(request.len()).unwrap().to_be_bytes();
        stream.write_all(&[&length[..], &request].concat()).unwrap();
        stream.read_exact(&mut length).unwrap();
        let mut answer = vec![0; u32::from_be_bytes(length).try_into().unwrap()];
        stream.read_exact(&mut answer).unwrap();
        answer
    }
}

impl Drop for Brokers {
    fn drop(&mut self) {
        for id in IDS {
            if self.processes[index(id)].is_some() {
                self.kill(id);
            }
        }
    }
}

/// Waits until all three replicas are in sync, so that the cluster can spare one.
pub fn leader_of(topic: &str) -> i32 {
    let mut leader = -1;
    wait_until("three replicas in sync", || {
        let Some((found, 3, 3)) = kafka::leadership(topic) else { return false };
        leader = found;
        leader > 0
    });
    leader
}

fn index(id: i32) -> usize {
    usize::try_from(id - 1).unwrap()
}
