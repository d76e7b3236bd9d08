//! Tokens with which an IAM identity logs in to Amazon MSK, under SASL's OAUTHBEARER.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::credentials::{AwsLogin, CredentialCache, expiry};
use super::signing::{Signature, TOKEN_LIFE};
use crate::model::{Fault, Halt};
use crate::net::Token;

pub(crate) struct MskSigner {
    credentials: CredentialCache,
    region: String,
}

impl MskSigner {
    pub fn new(login: AwsLogin, region: String) -> Self {
        Self { credentials: CredentialCache::new(login), region }
    }

    /// It lasts no longer than its credentials. `now` counts from 1970.
    pub fn token(&self, now: Duration) -> Result<Token, Fault> {
        let (region, credentials) = (&*self.region, self.credentials.get(&self.region, now)?);
        // An end in the past says only that AWS's clock is not ours.
        let left = expiry(&credentials).and_then(|end| end.checked_sub(now));
        // The name is the same for every cluster, and nothing connects to it.
        let url = format!("kafka.{region}.amazonaws.com/?Action=kafka-cluster%3AConnect");
        let signature = Signature { credentials, service: "kafka-cluster", region, now };
        let url = signature.presign(url).map_err(|_| {
            Halt::bad_config(format!("no IAM token can be made for {region}"), "correct AWS_REGION")
        })?;
        let url = format!("https://{url}&User-Agent=rowferry%2F{}", env!("CARGO_PKG_VERSION"));
        let life = left.unwrap_or(TOKEN_LIFE).min(TOKEN_LIFE);
        let [now, life] = [now, life].map(|it| i64::try_from(it.as_millis()).unwrap_or_default());
        Ok(Token::new(&BASE64_URL_SAFE_NO_PAD.encode(url), now, life))
    }
}
