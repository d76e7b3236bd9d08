//! Gives librdkafka its OAuth tokens, and keeps the reason when one cannot be had.

use std::ffi::CString;
use std::sync::{Arc, Mutex};

use super::{Error, c_string, sys};
use crate::kafka::tokens::Tokens;
use crate::model::Fault;
use crate::net::Token;
use crate::runtime::{in_current_span, lock, spawn};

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
}

struct Handle(*mut sys::rd_kafka_t);

// SAFETY: librdkafka's clients are thread-safe.
unsafe impl Send for Handle {}

impl Login {
    pub fn new(tokens: Option<Arc<Tokens>>) -> Self {
        Self { tokens, state: Mutex::default() }
    }

    /// # Safety
    /// `client` stays live until [`detach`](Self::detach) has returned.
    pub unsafe fn attach(&self, client: *mut sys::rd_kafka_t) {
        lock(&self.state).client = Some(Handle(client));
    }

    pub fn detach(&self) {
        lock(&self.state).client = None;
    }

    /// Why the last request for a token failed, if it did.
    pub fn token_fault(&self) -> Option<Fault> {
        lock(&self.state).token_fault.clone()
    }

    /// Fetches on a thread of its own, as a slow provider must hold up neither a commit nor a stop.
    pub fn refresh_token(self: &Arc<Self>) {
        let Some(tokens) = self.tokens.clone() else { return };
        let login = Arc::clone(self);
        let fetch = move || login.fetch_token(&tokens).unwrap_or_else(|fault| login.fail(fault));
        if let Err(error) = spawn("kafka-token", in_current_span(fetch)) {
            self.fail(Fault::Unreachable(format!("no thread can fetch a token: {error}")));
        }
    }

    fn fetch_token(&self, tokens: &Tokens) -> Result<(), Fault> {
        self.set_token(&tokens.get()?, tokens.extensions())
            .map_err(|error| Fault::Unreachable(format!("a token cannot be used: {error}")))
    }

    fn set_token(&self, token: &Token, extensions: &[(String, String)]) -> Result<(), Error> {
        let value = c_string(token.value.expose())?;
        let words = extensions.iter().flat_map(|(name, value)| [c_string(name), c_string(value)]);
        let words: Vec<CString> = words.collect::<Result<_, _>>()?;
        let mut pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
        let mut detail = [0; 256];
        let mut state = lock(&self.state);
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
        let mut state = lock(&self.state);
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
