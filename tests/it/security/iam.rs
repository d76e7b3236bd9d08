//! IAM logins. A mock judges each password, as RDS has its own service do: PostgreSQL asks it by
//! LDAP, and it stands before MySQL, which has no plugin that takes a password as it is.
//! rowferry gets its credentials from a mock of a container's endpoint.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod};
use serde_json::json;

use super::*;

const ENDPOINT: &str = "shop.c9akciq32.eu-west-1.rds.amazonaws.com";
const FACTORY: &str = "io.debezium.connector.postgresql.connection.PostgresAwsIamConnectionFactory";

/// The number of the one access key that is valid, and the user whom it may log in as.
#[derive(Clone)]
struct Account(Arc<Mutex<u32>>, String);

impl Account {
    fn key(&self) -> (String, String) {
        let number = self.0.lock().unwrap();
        (format!("AKID{number}"), format!("secret-{number}-{CANARY}"))
    }

    /// They are always about to expire, so they are never kept.
    fn give_credentials(&self, mut client: TcpStream) {
        BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
        let (id, secret) = self.key();
        let expiry = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(60);
        let token = format!("session/+={CANARY}");
        let body = json!({"AccessKeyId": id, "SecretAccessKey": secret, "Token": token, "Expiration": expiry.to_string()});
        let body = body.to_string();
        let _ = write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    }

    /// Answers a simple bind, which ends with the password.
    fn judge_bind(&self, mut server: TcpStream) {
        let mut request = [0; 4096];
        let length = server.read(&mut request).unwrap();
        let request = String::from_utf8_lossy(&request[..length]);
        let is_valid = request.find(ENDPOINT).is_some_and(|at| self.has_signed(&request[at..]));
        let code = if is_valid { 0 } else { 49 };
        let _ = server.write_all(&[0x30, 12, 2, 1, 1, 0x61, 7, 10, 1, code, 4, 0, 4, 0]);
    }

    /// Ends TLS and asks for the password as it is. A client with a token gets the session of a
    /// user who has no password.
    fn judge_login(&self, mut client: TcpStream, tls: &SslAcceptor, port: u16) -> io::Result<()> {
        let mut server = TcpStream::connect(("127.0.0.1", port))?;
        send(&mut client, 0, &receive(&mut server)?)?;
        receive(&mut client)?;
        let mut client = tls.accept(client).map_err(io::Error::other)?;
        let mut login = receive(&mut client)?[..32].to_vec();
        send(&mut client, 3, b"\xFEmysql_clear_password\0")?;
        let token = String::from_utf8(receive(&mut client)?).unwrap();
        if !self.has_signed(token.strip_suffix('\0').unwrap()) {
            return send(&mut client, 5, b"\xFF\x15\x04#28000Access denied");
        }
        // Without TLS, and with no attributes.
        (login[1], login[2]) = (login[1] & !0x08, login[2] & !0x10);
        login.extend(format!("{}\0\0caching_sha2_password\0", self.1).bytes());
        send(&mut server, 1, &login)?;
        let mut answer = receive(&mut server)?;
        if answer[0] == 0xFE {
            send(&mut server, 3, &[])?;
            answer = receive(&mut server)?;
        }
        send(&mut client, 5, &answer)?;
        for socket in [client.get_ref(), &server] {
            socket.set_read_timeout(Some(Duration::from_millis(1)))?;
        }
        loop {
            forward(&mut client, &mut server)?;
            forward(&mut server, &mut client)?;
        }
    }

    fn has_signed(&self, token: &str) -> bool {
        let (host, query) = aws::parts_of(token);
        aws::is_presigned(token, "eu-west-1/rds-db", &self.key().1)
            && host == format!("{ENDPOINT}:5432")
            && (query["Action"], query["DBUser"]) == ("connect", &self.1)
            && query.contains_key("X-Amz-Security-Token")
    }

    /// Gives the port. The thread ends with the tests.
    fn serve(&self, answer: impl Fn(&Self, TcpStream) + Send + 'static) -> u16 {
        let (listener, account) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.clone());
        let port = listener.local_addr().unwrap().port();
        thread::spawn(move || listener.incoming().flatten().for_each(|it| answer(&account, it)));
        port
    }
}

fn receive(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut header = [0; 4];
    from.read_exact(&mut header)?;
    let mut packet = vec![0; u32::from_le_bytes(header) as usize & 0xFF_FFFF];
    from.read_exact(&mut packet).map(|()| packet)
}

fn send(to: &mut impl Write, number: u32, packet: &[u8]) -> io::Result<()> {
    to.write_all(&[&(number << 24 | packet.len() as u32).to_le_bytes(), packet].concat())
}

/// Until there is nothing to read.
fn forward(from: &mut impl Read, to: &mut impl Write) -> io::Result<()> {
    match io::copy(from, to) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
        _ => Err(ErrorKind::UnexpectedEof.into()),
    }
}

fn command<D: Database>(
    s: &Scenario<D>,
    subcommand: &str,
    environment: &[(&str, &str)],
) -> Process {
    let arguments = [subcommand, &s.connector_file(), "--bootstrap-servers", &s.bootstrap];
    let mut command = Process::rowferry_command();
    Process::spawn(command.args(arguments).envs(environment.iter().copied()))
}

#[test]
fn each_connection_logs_in_with_a_token_of_the_credentials_of_that_moment() {
    // Some builds of older versions lack LDAP.
    let mut s = Scenario::on(with_tls(Cluster::newest(&[]), &Authority::new()), TABLE);
    let account = Account(Arc::default(), s.name.clone());
    let ldap = account.serve(Account::judge_bind);
    let rule = format!(
        "hostssl all {} 127.0.0.1/32 ldap ldapserver=127.0.0.1 ldapport={ldap} ldapprefix=cn=",
        s.name
    );
    s.cluster.stop();
    s.cluster.write("pg_hba.conf", &format!("{rule}\n{ACCESS}"));
    s.cluster.start();
    s.db = s.connect();
    s.unset("database.password");
    s.set("database.connection.factory.class", FACTORY);
    s.set("database.iamHost", ENDPOINT).set("database.iamDefaultPort", 5432);
    let url = format!("http://127.0.0.1:{}/", account.serve(Account::give_credentials));
    let container = [("AWS_CONTAINER_CREDENTIALS_FULL_URI", &*url), ("ROWFERRY_LOG", "trace")];

    let run = command(&s, "run", &container);
    run.wait_for_log("backfill complete");
    *account.0.lock().unwrap() += 1;
    s.cluster.connect("postgres").sql(&format!(
        "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE usename = '{}'",
        s.name
    ));
    s.sql("INSERT INTO t VALUES (2)");
    s.catch_up(&run);
    assert_eq!(ops(&s.records("t")), "rc");
    assert!(!run.log().contains("X-Amz"));
    run.stop();

    s.unset("database.connection.factory.class").set("database.wrapperPlugins", "iam");
    let stale = [("AWS_ACCESS_KEY_ID", "AKID0"), ("AWS_SECRET_ACCESS_KEY", CANARY)];
    assert!(command(&s, "run", &stale).expect_refusal("auth-failed").contains("GRANT rds_iam"));
    let check = command(&s, "check", &[]);
    check.expect_exit(1);
    assert!(check.output().contains("no AWS credentials can be had"), "{}", check.output());
    s.unset("database.iamHost");
    assert_refused(&s, "bad-config", &["does not say which AWS region"]);

    // The token would cross the network as it is.
    s.set("database.iamRegion", "eu-west-1").point_at(Server::Postgres, Cluster::shared().port);
    assert!(command(&s, "run", &stale).expect_refusal("source-settings").contains("not offer TLS"));
    s.set("database.sslmode", "disable");
    assert_refused(&s, "bad-config", &["an IAM login needs TLS"]);
}

#[test]
fn mysql_is_sent_a_token_as_it_is_and_never_a_password() {
    let mut s = Scenario::mysql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    s.sql(&format!("ALTER USER {} IDENTIFIED BY ''", s.name));
    let (authority, account) = (Authority::new(), Account(Arc::default(), s.name.clone()));
    let certificate = authority.issue("server", &["127.0.0.1"]);
    let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
    tls.set_certificate_chain_file(&certificate.path).unwrap();
    tls.set_private_key_file(&certificate.key_path, SslFiletype::PEM).unwrap();
    let (tls, port) = (tls.build(), s.cluster.port);
    let front = account.serve(move |account, client| {
        let (account, tls) = (account.clone(), tls.clone());
        thread::spawn(move || account.judge_login(client, &tls, port));
    });
    s.point_at(Server::Mysql, front);
    s.set("database.ssl.mode", "preferred");
    assert!(s.spawn().expect_refusal("auth-failed").contains("authentication method"));

    s.unset("database.password").set("database.wrapperPlugins", "iam");
    s.set("database.iamHost", ENDPOINT).set("database.iamDefaultPort", 5432);
    let url = format!("http://127.0.0.1:{}/", account.serve(Account::give_credentials));
    let container = [("AWS_CONTAINER_CREDENTIALS_FULL_URI", &*url), ("ROWFERRY_LOG", "trace")];
    let run = command(&s, "run", &container);
    run.wait_for_log("backfill complete");
    *account.0.lock().unwrap() += 1;
    let sessions =
        format!("SELECT id FROM information_schema.processlist WHERE user = '{}'", s.name);
    for id in s.db.values(&sessions) {
        let _ = s.db.try_sql(&format!("KILL {id}"));
    }
    s.sql("INSERT INTO t VALUES (2)");
    s.catch_up(&run);
    assert_eq!(ops(&s.records("t")), "rc");
    assert!(!run.log().contains("X-Amz"));
    run.stop();

    let stale = [("AWS_ACCESS_KEY_ID", "AKID0"), ("AWS_SECRET_ACCESS_KEY", CANARY)];
    let refusal = command(&s, "run", &stale).expect_refusal("auth-failed");
    assert!(refusal.contains("AWSAuthenticationPlugin"), "{refusal}");
    s.set("database.ssl.mode", "disabled");
    assert!(s.spawn().expect_refusal("bad-config").contains("an IAM login needs TLS"));
}
