//! Opens a replication connection, and authenticates on it.

use std::io;
use std::sync::Arc;

use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};
use postgres_protocol::message::frontend;

use super::cursor::{Cursor, Malformed};
use super::session;
use super::socket::Socket;
use super::target::{SERVER_STARTED, Target};
use super::tls::{Encryption, Failure};
use super::wire::{Message, Wire};
use crate::config::ChannelBindingMode;
use crate::model::{Fault, Halt, HaltCode};

/// During a long decode the server is silent for half of this, which must not look like its death.
const CAP_SENDER_TIMEOUT: &str = "SELECT pg_catalog.set_config(name, '60s', false) FROM pg_catalog.pg_settings \
     WHERE CASE WHEN name = 'wal_sender_timeout' THEN setting::int NOT BETWEEN 1 AND 60000 END";

impl Wire {
    pub fn connect(target: &Arc<Target>) -> Result<Self, Fault> {
        let (first, second) = Encryption::attempts(target.config.tls.mode);
        let mut wire = match (Self::attempt(target, first), second) {
            (Err(failure @ Failure::Rejected(_)), Some(second)) => {
                Self::attempt(target, second).map_err(|next| failure.or(next))?
            }
            (outcome, _) => outcome?,
        };
        while wire.answer()?.tag != b'Z' {}
        wire.command(&session::pin(&[]))?;
        session::check(target, &wire.command(&session::unpinned(&[]))?.concat())?;
        wire.command(CAP_SENDER_TIMEOUT)?;
        let started = wire.command(&format!("SELECT {SERVER_STARTED}"))?.pop();
        let started = started.and_then(|text| text.parse().ok());
        target.check_same_server(started.ok_or_else(|| wire.malformed())?)?;
        Ok(wire)
    }

    fn attempt(target: &Arc<Target>, encryption: Encryption) -> Result<Self, Failure> {
        let password = target.config.password.blocking_get(&target.host, &target.config.user)?;
        let socket = Socket::open(target, encryption)?;
        let end_point = socket.server_end_point();
        let mut wire = Self::new(target, socket);
        match wire.log_in(target, password.expose().as_bytes(), end_point) {
            Ok(()) => Ok(wire),
            Err(Fault::Halt(halt))
                if halt.code() == HaltCode::AuthFailed && target.config.password.is_token() =>
            {
                let remedy = "set rds.iam_auth_for_replication=1 in the parameter group, as a replication connection takes no token without it";
                Err(Failure::Other(Halt::new(halt.code(), halt.cause(), remedy).into()))
            }
            Err(fault) if wire.was_rejected => Err(Failure::Rejected(fault)),
            Err(fault) => Err(Failure::Other(fault)),
        }
    }

    fn log_in(
        &mut self,
        target: &Target,
        password: &[u8],
        mut end_point: Option<Vec<u8>>,
    ) -> Result<(), Fault> {
        let name = target.application_name();
        let parameters = [
            ("user", target.config.user.as_str()),
            ("database", &target.config.database),
            ("replication", "database"),
            ("client_encoding", "UTF8"),
            ("application_name", &name),
        ];
        self.send(|buffer| frontend::startup_message(parameters, buffer))?;
        let binding_mode = target.config.tls.channel_binding;
        let mut must_bind = binding_mode == ChannelBindingMode::Require;
        let mut scram: Option<ScramSha256> = None;
        loop {
            let Message { tag, body } = self.answer()?;
            let mut body = Cursor(body);
            let kind = body.u32().ok().filter(|_| tag == b'R').ok_or_else(|| self.malformed())?;
            let refused = |error: io::Error| {
                let cause = format!("{target} failed to prove that it knows the password: {error}");
                Halt::new(HaltCode::AuthFailed, cause, "check database.hostname and database.port")
            };
            match (kind, &mut scram) {
                (0 | 3 | 5, None) if must_bind => return Err(target.binds_no_channel()),
                (0, None) => return Ok(()),
                (3 | 5 | 10, _) if password.is_empty() => return Err(target.no_password()),
                (3, None) => self.send(|buffer| frontend::password_message(password, buffer))?,
                (5, None) => {
                    let salt = body.u32().map_err(|Malformed| self.malformed())?.to_be_bytes();
                    let hash = md5_hash(target.config.user.as_bytes(), password, salt);
                    self.send(|buffer| frontend::password_message(hash.as_bytes(), buffer))?;
                }
                (10, None) => {
                    let end_point =
                        end_point.take_if(|_| binding_mode != ChannelBindingMode::Disable);
                    let (mechanism, binding) = choose_mechanism(&body.0, end_point);
                    if std::mem::take(&mut must_bind) && mechanism != SCRAM_SHA_256_PLUS {
                        return Err(target.binds_no_channel());
                    }
                    let first = scram.insert(ScramSha256::new(password, binding)).message();
                    self.send(|buffer| frontend::sasl_initial_response(mechanism, first, buffer))?;
                }
                (11, Some(scram)) => {
                    scram.update(&body.0).map_err(refused)?;
                    self.send(|buffer| frontend::sasl_response(scram.message(), buffer))?;
                }
                (12, Some(exchange)) => {
                    exchange.finish(&body.0).map_err(refused)?;
                    scram = None;
                }
                _ => {
                    let cause = format!("{target} asks for an authentication method that we lack");
                    let remedy = "give this user scram-sha-256 or md5 in pg_hba.conf";
                    return Err(Halt::new(HaltCode::AuthFailed, cause, remedy).into());
                }
            }
        }
    }
}

/// `offers` are the server's mechanisms, each ended by a zero.
fn choose_mechanism(offers: &[u8], end_point: Option<Vec<u8>>) -> (&'static str, ChannelBinding) {
    let can_bind = offers.split(|&byte| byte == 0).any(|it| it == SCRAM_SHA_256_PLUS.as_bytes());
    match end_point {
        Some(hash) if can_bind => (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash)),
        // Saying that we could have bound lets the server notice if its offer was removed.
        Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
        None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
    }
}
