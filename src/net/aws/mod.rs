//! Tokens with which an IAM identity logs in to a database on RDS or Aurora.
//!
//! A token is a signed URL, so making one needs no request. Only the credentials may: they come from
//! AWS's default chain, and are kept until they are about to expire.

mod transport;

use std::error::Error;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use aws_config::Region;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_types::DateTime;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tracing::subscriber::{NoSubscriber, with_default};

use crate::model::{Fault, Halt, HaltCode};

/// The longest that RDS accepts. It matters only at the login: a connection outlives its token.
const TOKEN_LIFE: Duration = Duration::from_secs(15 * 60);
/// A token expires with the credentials that signed it.
const RENEW_BEFORE_EXPIRY: Duration = Duration::from_secs(5 * 60);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Default)]
pub(crate) struct RdsSigner {
    expiring: Mutex<Option<Credentials>>,
}

impl RdsSigner {
    /// `endpoint` is `HOST:PORT`, and `now` counts from 1970. It blocks, so an async task must not call it.
    pub fn token(
        &self,
        endpoint: &str,
        user: &str,
        region: &str,
        now: Duration,
    ) -> Result<String, Fault> {
        // AWS's crates log requests and signatures.
        with_default(NoSubscriber::new(), || {
            let credentials = self.credentials(region, now).map_err(|error| {
                Fault::Retriable(Halt::new(
                    HaltCode::AuthFailed,
                    format!("no AWS credentials can be had for the IAM login: {}", causes(&*error)),
                    "give rowferry a role of its instance, task or pod, or set AWS_PROFILE, or \
                     AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
                ))
            })?;
            presign(credentials, endpoint, user, region, now).map_err(|_| {
                let cause = format!("no IAM token can be made for {endpoint}");
                Halt::bad_config(cause, "check database.hostname and database.iamHost").into()
            })
        })
    }

    /// Those that never expire are read each time, as a file of them may have been replaced.
    fn credentials(&self, region: &str, now: Duration) -> Result<Credentials, Box<dyn Error>> {
        let mut kept = self.expiring.lock().unwrap_or_else(PoisonError::into_inner);
        let lasts = |it: &&Credentials| {
            it.expiry().map(DateTime::from) > Some(date_time(now + RENEW_BEFORE_EXPIRY))
        };
        if let Some(credentials) = kept.as_ref().filter(lasts) {
            return Ok(credentials.clone());
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let credentials = runtime.block_on(async {
            let config = ProviderConfig::without_region().with_http_client(transport::client());
            let chain = DefaultCredentialsChain::builder().configure(config);
            chain.region(Region::new(region.to_owned())).build().await.provide_credentials().await
        })?;
        Ok(kept.insert(credentials).clone())
    }
}

fn presign(
    credentials: Credentials,
    endpoint: &str,
    user: &str,
    region: &str,
    now: Duration,
) -> Result<String, Box<dyn Error>> {
    let mut settings = SigningSettings::default();
    settings.expires_in = Some(TOKEN_LIFE);
    settings.signature_location = SignatureLocation::QueryParams;
    let identity = credentials.into();
    let params = SigningParams::builder().identity(&identity).region(region).name("rds-db");
    let params = params.time(date_time(now).try_into()?).settings(settings).build()?.into();
    let mut token =
        format!("{endpoint}/?Action=connect&DBUser={}", utf8_percent_encode(user, RESERVED));
    let url = format!("https://{token}");
    let request = SignableRequest::new("GET", url, std::iter::empty(), SignableBody::empty())?;
    for (name, value) in sign(request, &params)?.output().params() {
        token += &format!("&{name}={}", utf8_percent_encode(value, RESERVED));
    }
    Ok(token)
}

fn date_time(since_epoch: Duration) -> DateTime {
    DateTime::from_secs_f64(since_epoch.as_secs_f64())
}

/// An error's `Debug` would have the response that it came from.
fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    Vec::from_iter(chain.map(ToString::to_string)).join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The inputs and the signature are those of the test of `aws-sdk-rds`'s own generator.
    #[test]
    fn a_token_is_signed_as_by_the_sdk() {
        let credentials = Credentials::new("akid", "secret", None, None, "test");
        let now = Duration::from_secs(1_724_709_600);
        let endpoint = "prod-instance.us-east-1.rds.amazonaws.com:3306";
        let token = presign(credentials, endpoint, "peccy", "us-east-1", now).unwrap();
        assert!(token.starts_with(&format!("{endpoint}/?Action=connect&DBUser=peccy&")), "{token}");
        let signature = "dd0cba843009474347af724090233265628ace491ea17ce3eb3da098b983ad89";
        assert!(token.ends_with(&format!("&X-Amz-Signature={signature}")), "{token}");
    }
}
