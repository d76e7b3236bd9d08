//! Finds an identity's credentials, and keeps them until they are about to expire.

use std::error::Error;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{self, ProvideCredentials, SharedCredentialsProvider};
use aws_smithy_types::DateTime;
use tracing::subscriber::{NoSubscriber, with_default};

use super::transport;
use crate::model::{Fault, Halt, HaltCode};
use crate::runtime::lock;

/// A token expires with the credentials that signed it.
const RENEW_BEFORE_EXPIRY: Duration = Duration::from_secs(5 * 60);

/// Who to be. With nothing set, whoever AWS's default chain finds.
///
/// Unlike in Java, a profile or role that fails never falls back to that chain, which would log in
/// as someone else.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct AwsLogin {
    pub profile: Option<String>,
    /// Take the default chain's place.
    pub keys: Option<AccessKeys>,
    /// Is assumed if there is no profile, or it has no credentials.
    pub role: Option<Role>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct AccessKeys {
    pub id: String,
    pub secret: String,
    pub session_token: Option<String>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Role {
    pub arn: String,
    pub session_name: String,
    pub external_id: Option<String>,
    pub sts_region: Option<String>,
}

#[derive(Default)]
pub(super) struct CredentialCache {
    login: AwsLogin,
    expiring: Mutex<Option<Credentials>>,
}

impl CredentialCache {
    pub fn new(login: AwsLogin) -> Self {
        Self { login, expiring: Mutex::default() }
    }

    /// Those that never expire are read each time, as a file of them may have been replaced.
    /// `now` counts from 1970.
    pub fn get(&self, region: &str, now: Duration) -> Result<Credentials, Fault> {
        let mut kept = lock(&self.expiring);
        let lasts = |it: &&Credentials| expiry(it) > Some(now + RENEW_BEFORE_EXPIRY);
        if let Some(credentials) = kept.as_ref().filter(lasts) {
            return Ok(credentials.clone());
        }
        let credentials = self.login.load(region).map_err(|error| {
            let remedy = match self.login == AwsLogin::default() {
                true => {
                    "give rowferry a role of its instance, task or pod, or set AWS_PROFILE, or \
                     AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                }
                false => {
                    "check that the profile exists, or that the role trusts rowferry's identity"
                }
            };
            let cause = format!("no AWS credentials can be had: {}", causes(&*error));
            Fault::Retriable(Halt::new(HaltCode::AuthFailed, cause, remedy))
        })?;
        Ok(kept.insert(credentials).clone())
    }
}

impl AwsLogin {
    /// On a thread of its own, as one runtime cannot run inside another, which a library's caller
    /// may be in.
    fn load(&self, region: &str) -> Result<Credentials, Box<dyn Error + Send + Sync>> {
        let load = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
            // AWS's crates log requests and signatures.
            Ok(with_default(NoSubscriber::new(), || runtime.block_on(self.provide(region)))?)
        };
        thread::scope(|scope| {
            let loader = thread::Builder::new().name("aws-credentials".into());
            loader.spawn_scoped(scope, load)?.join().map_err(|_| "their provider has failed")?
        })
    }

    async fn provide(&self, region: &str) -> provider::Result {
        let region = Region::new(region.to_owned());
        let config = ProviderConfig::without_region().with_http_client(transport::client());
        let config = config.with_region(Some(region.clone()));
        if let Some(name) = &self.profile {
            let profile = ProfileFileCredentialsProvider::builder().configure(&config);
            let found = profile.profile_name(name).build().provide_credentials().await;
            if self.role.is_none()
                || !matches!(found, Err(CredentialsError::CredentialsNotLoaded(_)))
            {
                return found;
            }
        }
        let own = match self.keys.clone() {
            Some(AccessKeys { id, secret, session_token }) => SharedCredentialsProvider::new(
                Credentials::new(id, secret, session_token, None, "settings"),
            ),
            None => {
                let chain = DefaultCredentialsChain::builder().configure(config);
                SharedCredentialsProvider::new(chain.region(region.clone()).build().await)
            }
        };
        let Some(role) = &self.role else { return own.provide_credentials().await };
        let sts = aws_config::defaults(BehaviorVersion::latest()).http_client(transport::client());
        let sts = sts.region(role.sts_region.clone().map_or(region, Region::new));
        let sts = sts.credentials_provider(own).load().await;
        let mut assume =
            AssumeRoleProvider::builder(&role.arn).session_name(&role.session_name).configure(&sts);
        if let Some(id) = &role.external_id {
            assume = assume.external_id(id);
        }
        assume.build().await.provide_credentials().await
    }
}

/// Counted from 1970.
pub(super) fn expiry(credentials: &Credentials) -> Option<Duration> {
    Duration::try_from_secs_f64(DateTime::from(credentials.expiry()?).as_secs_f64()).ok()
}

/// An error's `Debug` would have the response that it came from.
fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    Vec::from_iter(chain.map(ToString::to_string)).join(": ")
}
