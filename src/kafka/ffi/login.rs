//! Gives librdkafka its OAuth tokens, and keeps the reason when a token or a certificate fails.

use std::ffi::CString;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use super::{Error, c_string, sys};
use crate::kafka::oauth::{Token, Tokens};
use crate::model::Fault;

#[derive(Default)]
pub(super) struct Login {
    tokens: Option<Arc<Tokens>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Held only while the client lives. A request for a token may outlast it.
    client: Option<Handle>,
    token_fault: Option<Fault>,
    certificate_fault: Option<&'static str>,
}

struct Handle(*mut sys::rd_kafka_t);

// SAFETY: librdkafka's clients are thread-safe.
unsafe impl Send for Handle {}

impl Login {
    pub fn new(tokens: Option<Arc<Tokens>>) -> Self {
        Self { tokens, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// # Safety
    /// `client` stays live until [`detach`](Self::detach) has returned.
    pub unsafe fn attach(&self, client: *mut sys::rd_kafka_t) {
        self.state().client = Some(Handle(client));
    }

    pub fn detach(&self) {
        self.state().client = None;
    }

    /// Why the last request for a token failed, if it did.
    pub fn token_fault(&self) -> Option<Fault> {
        self.state().token_fault.clone()
    }

    /// Why a broker's certificate last failed verification.
    pub fn certificate_fault(&self) -> Option<&'static str> {
        self.state().certificate_fault
    }

    pub fn set_certificate_fault(&self, reason: &'static str) {
        self.state().certificate_fault = Some(reason);
    }

    /// Fetches on a thread of its own, as a slow provider must hold up neither a commit nor a stop.
    pub fn refresh_token(self: &Arc<Self>) {
        let Some(tokens) = self.tokens.clone() else { return };
        let (login, span) = (Arc::clone(self), tracing::Span::current());
        let fetch = move || span.in_scope(|| login.set_or_fail(tokens.get(), &tokens));
        if let Err(error) = thread::Builder::new().name("kafka-token".to_owned()).spawn(fetch) {
            self.fail(Fault::Unreachable(format!("no thread can fetch a token: {error}")));
        }
    }

    fn set_or_fail(&self, token: Result<Token, Fault>, tokens: &Tokens) {
        let set = token.and_then(|token| {
            self.set_token(&token, &tokens.endpoint.extensions)
                .map_err(|error| Fault::Unreachable(format!("a token cannot be used: {error}")))
        });
        if let Err(fault) = set {
            self.fail(fault);
        }
    }

    fn set_token(&self, token: &Token, extensions: &[(String, String)]) -> Result<(), Error> {
        let value = c_string(token.value.expose())?;
        let words = extensions.iter().flat_map(|(name, value)| [c_string(name), c_string(value)]);
        let words: Vec<CString> = words.collect::<Result<_, _>>()?;
        let mut pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
        let mut detail = [0; 256];
        let mut state = self.state();
        state.token_fault = None;
        let Some(Handle(client)) = state.client else { return Ok(()) };
        // SAFETY: the client is live while we hold the lock, and it copies the strings.
        unsafe {
            let code = sys::rd_kafka_oauthbearer_set_token(
                client,
                value.as_ptr(),
                token.expires_at_millis,
                c"rowferry".as_ptr(),
                pointers.as_mut_ptr(),
                pointers.len(),
                detail.as_mut_ptr(),
                detail.len(),
            );
            Error::check(code, detail.as_ptr())
        }
    }

    /// librdkafka keeps the token that it has, and asks again in 10 s.
    fn fail(&self, fault: Fault) {
        let mut state = self.state();
        let Some(Handle(client)) = state.client else { return };
        let cause = match &fault {
            Fault::Halt(halt) => halt.cause().to_owned(),
            other => other.to_string(),
        };
        tracing::warn!("there is no new token for Kafka, as {cause}");
        state.token_fault = Some(fault);
        // SAFETY: the client is live while we hold the lock.
        unsafe { sys::rd_kafka_oauthbearer_set_token_failure(client, c"see the log".as_ptr()) };
    }
}
