//! The stream's connection: the handshake, and commands.
//!
//! The query client can stream too, but it inflates a compressed transaction in memory, drops one
//! that does not inflate, checks no checksum, and cannot ask by tagged GTIDs.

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

use super::fields::Fields;
use super::packets::Packets;
use super::socket::Socket;
use super::target::Target;
use crate::config::MysqlSslMode;
use crate::model::Fault;

pub(crate) const OK: u8 = 0x00;
pub(crate) const END: u8 = 0xFE;
pub(crate) const ERROR: u8 = 0xFF;
const MORE_AUTHENTICATION: u8 = 0x01;
const ASK_FOR_KEY: u8 = 0x02;
const PASSWORD_WAS_CACHED: u8 = 0x03;
const SEND_PASSWORD: u8 = 0x04;
const QUERY: u8 = 0x03;
const NONCE_BYTES: usize = 20;
const PACKET_BYTES_MAX: u32 = 1 << 30;

pub(crate) struct Wire {
    pub target: Arc<Target>,
    pub packets: Packets<Socket>,
}

impl Wire {
    pub fn connect(target: &Arc<Target>) -> Result<Self, Fault> {
        let socket =
            Socket::open(&target.host.name, target.host.port, target.config.connect_timeout);
        let socket = socket.map_err(|error| target.unreachable(error))?;
        let mut wire = Self { target: target.clone(), packets: Packets::new(socket, 0) };
        let greeting = wire.receive()?;
        let greeting: HandshakePacket =
            ParseBuf(&greeting).parse(()).map_err(|_| target.malformed())?;
        let mut capabilities = CapabilityFlags::CLIENT_LONG_PASSWORD
            | CapabilityFlags::CLIENT_PROTOCOL_41
            | CapabilityFlags::CLIENT_SECURE_CONNECTION
            | CapabilityFlags::CLIENT_PLUGIN_AUTH;
        match (target.tls.mode, greeting.capabilities().contains(CapabilityFlags::CLIENT_SSL)) {
            (MysqlSslMode::Disabled, _) | (MysqlSslMode::Preferred, false) => {}
            (_, false) => return Err(target.lacks_tls()),
            (_, true) => {
                capabilities |= CapabilityFlags::CLIENT_SSL;
                wire = wire.secure(capabilities)?;
            }
        }
        wire.authenticate(&greeting, capabilities)?;
        target.check_same_server(&wire.value("SELECT @@server_uuid")?)?;
        Ok(wire)
    }

    fn secure(mut self, capabilities: CapabilityFlags) -> Result<Self, Fault> {
        let collation = CollationId::UTF8MB4_GENERAL_CI as u8;
        self.send(&serialized(&SslRequest::new(capabilities, PACKET_BYTES_MAX, collation)))?;
        let Self { target, packets } = self;
        let session = target.tls.stream_session(&target.host.name);
        let session = session.map_err(|error| target.io_fault(&error))?;
        let socket = packets.transport.secure(session).map_err(|error| target.io_fault(&error))?;
        // The greeting and the request were the first two packets.
        Ok(Self { target, packets: Packets::new(socket, 2) })
    }

    fn authenticate(
        &mut self,
        greeting: &HandshakePacket<'_>,
        capabilities: CapabilityFlags,
    ) -> Result<(), Fault> {
        let target = self.target.clone();
        let password = target.config.password.expose();
        let prove = |plugin: &AuthPlugin<'_>, nonce: &[u8]| match plugin {
            AuthPlugin::CachingSha2Password | AuthPlugin::MysqlNativePassword => {
                Ok(plugin.gen_data(Some(password), nonce).map_or(Vec::new(), |data| data.to_vec()))
            }
            _ => Err(target.unsupported_authentication()),
        };
        let (plugin, mut nonce) = (AuthPlugin::CachingSha2Password, greeting.nonce());
        nonce.truncate(NONCE_BYTES);
        self.send(&serialized(&HandshakeResponse::new(
            Some(prove(&plugin, &nonce)?),
            greeting.server_version_parsed().unwrap_or_default(),
            Some(target.config.user.as_bytes()),
            None::<&[u8]>,
            Some(plugin),
            capabilities,
            None,
            PACKET_BYTES_MAX,
        )))?;
        loop {
            let packet = self.receive()?;
            match packet[..] {
                [OK, ..] => return Ok(()),
                [MORE_AUTHENTICATION, PASSWORD_WAS_CACHED] => {}
                [MORE_AUTHENTICATION, SEND_PASSWORD] => self.send_password(password, &nonce)?,
                [END, ..] => {
                    let switch: AuthSwitchRequest =
                        ParseBuf(&packet).parse(()).map_err(|_| target.malformed())?;
                    nonce = switch.plugin_data().to_vec();
                    self.send(&prove(&switch.auth_plugin(), &nonce)?)?;
                }
                _ => return Err(target.malformed()),
            }
        }
    }

    /// Without TLS it goes under the server's public key.
    fn send_password(&mut self, password: &str, nonce: &[u8]) -> Result<(), Fault> {
        let mut password = [password.as_bytes(), &[0]].concat();
        if matches!(self.packets.transport, Socket::Secure(_)) {
            return self.send(&password);
        }
        self.send(&[ASK_FOR_KEY])?;
        let answer = self.receive()?;
        password.iter_mut().zip(nonce.iter().cycle()).for_each(|(byte, mask)| *byte ^= mask);
        let sealed = answer.get(1..).and_then(|pem| {
            let key = Rsa::public_key_from_pem(pem).ok()?;
            let mut sealed = vec![0; usize::try_from(key.size()).ok()?];
            key.public_encrypt(&password, &mut sealed, Padding::PKCS1_OAEP).ok().map(|_| sealed)
        });
        self.send(&sealed.ok_or_else(|| self.target.malformed())?)
    }

    /// Sends a command that is answered with OK.
    pub fn command(&mut self, command: &[u8]) -> Result<(), Fault> {
        self.packets.send_command(command).map_err(|error| self.lost(&error))?;
        match self.receive()?.first() {
            Some(&OK) => Ok(()),
            _ => Err(self.target.malformed()),
        }
    }

    pub fn execute(&mut self, sql: &str) -> Result<(), Fault> {
        self.command(&[&[QUERY], sql.as_bytes()].concat())
    }

    /// Runs a query of one column and one row.
    fn value(&mut self, sql: &str) -> Result<String, Fault> {
        let command = [&[QUERY], sql.as_bytes()].concat();
        self.packets.send_command(&command).map_err(|error| self.lost(&error))?;
        while self.receive()?.first() != Some(&END) {}
        let (row, _end) = (self.receive()?, self.receive()?);
        let value = Fields(&row).counted().ok_or_else(|| self.target.malformed())?;
        Ok(String::from_utf8_lossy(value).into_owned())
    }

    fn send(&mut self, packet: &[u8]) -> Result<(), Fault> {
        self.packets.send(packet).map_err(|error| self.lost(&error))
    }

    /// An error from the server is a fault.
    fn receive(&mut self) -> Result<Vec<u8>, Fault> {
        let packet = self.packets.receive().map_err(|error| self.lost(&error))?;
        let Some((&ERROR, error)) = packet.split_first() else { return Ok(packet) };
        let (code, message) = parse_error(error).ok_or_else(|| self.target.malformed())?;
        Err(self.target.server_fault(code, &message))
    }

    pub fn lost(&self, error: &io::Error) -> Fault {
        self.target.io_fault(error)
    }
}

/// The code and message of an error packet, after its first byte.
pub(crate) fn parse_error(packet: &[u8]) -> Option<(u16, String)> {
    let mut fields = Fields(packet);
    let code = fields.u16()?;
    if fields.0.starts_with(b"#") {
        fields.take("#HY000".len())?;
    }
    Some((code, String::from_utf8_lossy(fields.0).into_owned()))
}

fn serialized(packet: &impl MySerialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    packet.serialize(&mut bytes);
    bytes
}
