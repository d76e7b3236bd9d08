//! Three brokers on loopback, each also a controller, which a test can kill, freeze and start.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};

use tempfile::TempDir;

use crate::harness::{kafka, variable, wait_until};

const IDS: [i32; 3] = [1, 2, 3];
const JAVA_OPTIONS: &str = "-Xmx320m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData \
    -Dorg.slf4j.simpleLogger.defaultLogLevel=warn \
    -Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info";

pub struct Brokers {
    folder: TempDir,
    /// For clients, and then for controllers.
    ports: [u16; 6],
    processes: [Option<Child>; 3],
}

impl Brokers {
    pub fn start() -> Self {
        // Below the range of outgoing ports, so that no client takes one while its broker is down.
        let free = (fastrand::u16(10000..19000)..)
            .filter(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok());
        let ports = Vec::from_iter(free.take(6)).try_into().unwrap();
        let mut brokers =
            Self { folder: TempDir::new().unwrap(), ports, processes: [None, None, None] };
        IDS.into_iter().for_each(|id| brokers.configure(id));
        brokers.format();
        brokers.heal();
        brokers
    }

    pub fn bootstrap(&self) -> String {
        IDS.map(|id| self.address(id)).join(",")
    }

    fn address(&self, id: i32) -> String {
        format!("127.0.0.1:{}", self.ports[index(id)])
    }

    fn path(&self, id: i32, name: &str) -> PathBuf {
        self.folder.path().join(format!("{id}.{name}"))
    }

    fn configure(&self, id: i32) {
        let controller = |id| format!("127.0.0.1:{}", self.ports[3 + index(id)]);
        let properties = format!(
            "{}{}node.id={id}\nlog.dirs={}\nlisteners=PLAINTEXT://{},CONTROLLER://{}\ncontroller.quorum.voters={}\n",
            include_str!("../../scripts/kafka.properties"),
            include_str!("../../scripts/kafka-cluster.properties"),
            self.path(id, "data").display(),
            self.address(id),
            controller(id),
            IDS.map(|id| format!("{id}@{}", controller(id))).join(","),
        );
        fs::write(self.path(id, "properties"), properties).unwrap();
    }

    /// Formats one folder and copies it, which spares two JVMs.
    fn format(&self) {
        let mut tool = java("kafka.tools.StorageTool");
        tool.args(["format", "--cluster-id", "cm93ZmVycnktZGV2LXRyaQ", "--config"]);
        let output = tool.arg(self.path(1, "properties")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let meta = fs::read_to_string(self.path(1, "data/meta.properties")).unwrap();
        let shared = meta.split_inclusive('\n').filter(|line| !line.starts_with("directory.id"));
        let shared: String = shared.collect();
        for id in [2, 3] {
            let mut copy = Command::new("cp");
            copy.arg("-R").args([self.path(1, "data"), self.path(id, "data")]);
            assert!(copy.status().unwrap().success());
            let own = shared.replace("node.id=1", &format!("node.id={id}"));
            fs::write(self.path(id, "data/meta.properties"), own).unwrap();
        }
    }

    /// Starts the brokers that are dead, and thaws those that are frozen.
    pub fn heal(&mut self) {
        for id in IDS {
            if self.processes[index(id)].is_none() {
                let log = File::create(self.path(id, "log")).unwrap();
                let mut broker = java("kafka.Kafka");
                broker
                    .arg(self.path(id, "properties"))
                    .stdout(log.try_clone().unwrap())
                    .stderr(log);
                self.processes[index(id)] = Some(broker.spawn().unwrap());
            }
            self.signal(id, libc::SIGCONT);
        }
        for id in IDS {
            let (log, process) =
                (self.path(id, "log"), self.processes[index(id)].as_mut().unwrap());
            wait_until("a broker to start", || {
                let log = fs::read_to_string(&log).unwrap();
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

fn java(class: &str) -> Command {
    let mut command = Command::new("java");
    command.args(JAVA_OPTIONS.split_whitespace()).args([
        "-cp",
        &variable("KAFKA_CLASSPATH"),
        class,
    ]);
    // SAFETY: `prctl` may be called after a fork. No broker then outlives an interrupted suite.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        })
    };
    command
}
