//! The tokens that an endpoint's clients log in with under OAUTHBEARER.

use crate::config::TokenSource;
use crate::model::Fault;
use crate::net::{self, MskSigner, Token};
use crate::runtime::since_epoch;

pub(crate) enum Tokens {
    Endpoint(net::Tokens),
    Iam(MskSigner),
}

impl Tokens {
    pub fn new(source: TokenSource) -> Self {
        match source {
            TokenSource::Endpoint(endpoint) => Self::Endpoint(net::Tokens::new(endpoint)),
            TokenSource::Iam(iam) => Self::Iam(MskSigner::new(iam.login, iam.region)),
        }
    }

    pub fn get(&self) -> Result<Token, Fault> {
        match self {
            Self::Endpoint(tokens) => tokens.get(),
            Self::Iam(signer) => signer.token(since_epoch()),
        }
    }

    /// Sent to the brokers with each token.
    pub fn extensions(&self) -> &[(String, String)] {
        match self {
            Self::Endpoint(tokens) => &tokens.endpoint.extensions,
            Self::Iam(_) => &[],
        }
    }
}
