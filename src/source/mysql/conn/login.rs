//! Opens a connection: the handshake, TLS, authentication and the session's settings.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use mysql_common::collations::CollationId;
use mysql_common::constants::CapabilityFlags;
use mysql_common::io::ParseBuf;
use mysql_common::packets::{
    AuthPlugin, AuthSwitchRequest, HandshakePacket, HandshakeResponse, SslRequest,
};
use mysql_common::proto::MySerialize;
use openssl::rsa::{Padding, Rsa};
use tokio::io::unix::AsyncFd;

use super::client::{Client, END, OK, PACKET_BYTES_MAX};
use super::socket::Socket;
use super::sql;
use super::target::Target;
use crate::config::MysqlSslMode;
use crate::model::{Fault, Halt, HaltCode};
use crate::net::TlsClient;
use crate::net::dial::dial;
use crate::source::driver::user_statements::{self, Failure, UserSession};

const MORE_AUTHENTICATION: u8 = 0x01;
const ASK_FOR_KEY: u8 = 0x02;
const PASSWORD_WAS_CACHED: u8 = 0x03;
const SEND_PASSWORD: u8 = 0x04;
const NONCE_BYTES: usize = 20;
/// In older versions, an `XA COMMIT` may be in `gtid_executed` before its rows are visible.
const VERSION_MIN: (u16, u16, u16) = (8, 0, 30);
const MARIADB_VERSION_MIN: (u16, u16, u16) = (10, 6, 0);

/// Pinned on every connection, so that a value has one text whatever the server's defaults, and
/// so that no limit meant for the application cuts a read short.
const SETTINGS: &str = "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES', \
     lc_messages = 'en_US', completion_type = 'NO_CHAIN', sql_auto_is_null = 0, \
     sql_select_limit = 18446744073709551615, sql_big_selects = 1, wait_timeout = 86400, \
     net_write_timeout = 3600";
const MYSQL_SETTINGS: &str = "SESSION transaction_read_only = 1, \
     SESSION transaction_isolation = 'REPEATABLE-READ', max_execution_time = 0 \
     /*!80030 , show_gipk_in_create_table_and_information_schema = ON */";
/// It has no hint for the last two, which a key on a column's prefix needs.
const MARIADB_SETTINGS: &str = "max_statement_time = 0, idle_transaction_timeout = 0, \
     idle_readonly_transaction_timeout = 0, sql_quote_show_create = 1, max_sort_length = 65536, \
     sort_buffer_size = 16777216";

impl UserSession for Client {
    type Target = Target;

    async fn open_plain(target: &Arc<Target>) -> Result<Self, Fault> {
        let password = target.config.password.get(&target.host, &target.config.user).await?;
        in_time(target, Self::open(target, password.expose())).await
    }

    async fn run(&mut self, statement: &str) -> Result<(), Failure> {
        self.execute(statement).await.map_err(|error| {
            match (error.answer().map(|(_, state)| state.to_owned()), error.into()) {
                (_, fault @ Fault::Unreachable(_)) | (None, fault) => Failure::Fault(fault),
                (Some(state), _) => Failure::Refused { state },
            }
        })
    }
}

async fn in_time(
    target: &Target,
    connecting: impl Future<Output = Result<Client, Fault>>,
) -> Result<Client, Fault> {
    let connecting = tokio::time::timeout(target.config.connect_timeout, connecting);
    connecting.await.map_err(|_| target.unreachable("it does not answer"))?
}

impl Client {
    pub async fn connect(target: &Arc<Target>) -> Result<Self, Fault> {
        in_time(target, Self::pin(Self::open_plain(target).await?, target)).await
    }

    async fn open(target: &Arc<Target>, password: &str) -> Result<Self, Fault> {
        let stream = dial(&target.host.name, target.host.port, None).await;
        let socket = stream.and_then(|stream| Socket::new(stream.into_std()?).register());
        let mut client = Self::new(target, socket.map_err(|error| target.unreachable(error))?);
        client.handshake(password).await?;
        client.check_version().await?;
        user_statements::run_initial(&mut client, &target.config.initial_statements).await?;
        client.execute("SET autocommit = 1").await?;
        Ok(client)
    }

    async fn pin(mut client: Self, target: &Target) -> Result<Self, Fault> {
        let (settings, server) = match client.is_mariadb {
            true => (MARIADB_SETTINGS, "CONCAT(@@server_id, '@', @@hostname, ':', @@port), FALSE"),
            false => (MYSQL_SETTINGS, "@@server_uuid, @@GLOBAL.gtid_mode = 'ON'"),
        };
        client.execute(&format!("{SETTINGS}, {settings}")).await?;
        if client.is_mariadb {
            // Its variables for these changed their names in 11.1.
            client
                .execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
                .await?;
        }
        let (id, has_gtids, account): (String, bool, String) =
            client.row(&format!("SELECT {server}, CURRENT_USER()")).await?;
        target.check_same_server(&id, client.is_mariadb, has_gtids)?;
        let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
        client.account = format!("{}@{}", sql::identifier(user), sql::identifier(host));
        Ok(client)
    }

    async fn handshake(&mut self, password: &str) -> Result<(), Fault> {
        let (target, greeting) = (self.target.clone(), self.receive().await?.to_vec());
        let greeting: HandshakePacket =
            ParseBuf(&greeting).parse(()).map_err(|_| target.malformed())?;
        self.id = greeting.connection_id();
        self.version = greeting.server_version_parsed().unwrap_or_default();
        let mut capabilities = CapabilityFlags::CLIENT_LONG_PASSWORD
            | CapabilityFlags::CLIENT_PROTOCOL_41
            | CapabilityFlags::CLIENT_TRANSACTIONS
            | CapabilityFlags::CLIENT_SECURE_CONNECTION
            | CapabilityFlags::CLIENT_PLUGIN_AUTH
            | CapabilityFlags::CLIENT_CONNECT_ATTRS;
        match (&target.tls, greeting.capabilities().contains(CapabilityFlags::CLIENT_SSL)) {
            (None, _) => {}
            (_, false) if target.config.tls.mode == MysqlSslMode::Preferred => {}
            (_, false) => return Err(target.lacks_tls()),
            (Some(tls), true) => {
                capabilities |= CapabilityFlags::CLIENT_SSL;
                let collation = CollationId::UTF8MB4_GENERAL_CI as u8;
                let request = SslRequest::new(capabilities, PACKET_BYTES_MAX, collation);
                self.send(&serialized(&request)).await?;
                let socket = secure(self.take_socket()?, tls, &target.host.name).await;
                self.set_socket(socket.map_err(|error| target.io_fault(&error))?);
            }
        }
        self.authenticate(&greeting, capabilities, password).await
    }

    async fn authenticate(
        &mut self,
        greeting: &HandshakePacket<'_>,
        capabilities: CapabilityFlags,
        password: &str,
    ) -> Result<(), Fault> {
        let target = self.target.clone();
        let prove = |plugin: &AuthPlugin<'_>, nonce: &[u8]| match plugin {
            AuthPlugin::CachingSha2Password | AuthPlugin::MysqlNativePassword => {
                Ok(plugin.gen_data(Some(password), nonce).map_or(Vec::new(), |data| data.to_vec()))
            }
            // The configuration has made sure of TLS.
            AuthPlugin::MysqlClearPassword if target.config.password.is_token() => {
                Ok([password.as_bytes(), &[0]].concat())
            }
            _ => Err(target.unsupported_authentication()),
        };
        let plugin = match greeting.auth_plugin() {
            Some(AuthPlugin::CachingSha2Password) => AuthPlugin::CachingSha2Password,
            _ => AuthPlugin::MysqlNativePassword,
        };
        let mut nonce = greeting.nonce();
        nonce.truncate(NONCE_BYTES);
        let program = ("program_name".to_owned(), format!("rowferry {}", target.connector));
        let response = HandshakeResponse::new(
            Some(prove(&plugin, &nonce)?),
            self.version,
            Some(target.config.user.as_bytes()),
            None::<&[u8]>,
            Some(plugin),
            capabilities,
            Some(HashMap::from([program])),
            PACKET_BYTES_MAX,
        );
        self.send(&serialized(&response)).await?;
        while !self.is_idle {
            let answer = match self.receive().await? {
                [OK, ..] => {
                    self.is_idle = true;
                    continue;
                }
                [MORE_AUTHENTICATION, PASSWORD_WAS_CACHED] => continue,
                [MORE_AUTHENTICATION, SEND_PASSWORD] => {
                    match capabilities.contains(CapabilityFlags::CLIENT_SSL) {
                        true => [password.as_bytes(), &[0]].concat(),
                        false => self.encrypt_password(password, &nonce).await?,
                    }
                }
                // A request for the password hash of before version 4.1.
                [END] => return Err(target.unsupported_authentication()),
                packet @ [END, ..] => {
                    let switch: AuthSwitchRequest =
                        ParseBuf(packet).parse(()).map_err(|_| target.malformed())?;
                    nonce = switch.plugin_data().to_vec();
                    prove(&switch.auth_plugin(), &nonce)?
                }
                _ => return Err(target.malformed()),
            };
            self.send(&answer).await?;
        }
        Ok(())
    }

    /// Without TLS, the password goes under the server's public key.
    async fn encrypt_password(&mut self, password: &str, nonce: &[u8]) -> Result<Vec<u8>, Fault> {
        let mut password = [password.as_bytes(), &[0]].concat();
        password.iter_mut().zip(nonce.iter().cycle()).for_each(|(byte, mask)| *byte ^= mask);
        self.send(&[ASK_FOR_KEY]).await?;
        let encrypted = self.receive().await?.get(1..).and_then(|pem| {
            let key = Rsa::public_key_from_pem(pem).ok()?;
            let mut encrypted = vec![0; usize::try_from(key.size()).ok()?];
            key.public_encrypt(&password, &mut encrypted, Padding::PKCS1_OAEP).ok()?;
            Some(encrypted)
        });
        encrypted.ok_or_else(|| self.target.malformed())
    }

    async fn check_version(&mut self) -> Result<(), Fault> {
        let version: String = self.row("SELECT @@version LIMIT 1").await?;
        // A greeting may have another, for the sake of old clients or from a proxy.
        let mut numbers = version.split(['.', '-']).map(|number| number.parse().unwrap_or(0));
        self.version = std::array::from_fn(|_| numbers.next().unwrap_or(0)).into();
        self.is_mariadb = version.contains("MariaDB");
        let oldest @ (major, minor, patch) =
            if self.is_mariadb { MARIADB_VERSION_MIN } else { VERSION_MIN };
        if self.version >= oldest {
            return Ok(());
        }
        let cause = format!("{} is version {version}", self.target);
        let remedy = format!("upgrade it to {major}.{minor}.{patch} or later");
        Err(Halt::new(HaltCode::SourceSettings, cause, remedy).into())
    }
}

async fn secure(socket: Socket, tls: &TlsClient, host: &str) -> io::Result<AsyncFd<Socket>> {
    let mut socket = socket.secure(tls.session()?.into_ssl(host)?)?.register()?;
    while let Some(interest) = socket.get_mut().continue_handshake()? {
        socket.ready(interest).await?.clear_ready();
    }
    Ok(socket)
}

fn serialized(packet: &impl MySerialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    packet.serialize(&mut bytes);
    bytes
}
