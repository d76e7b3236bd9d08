//! What a login gives as its password: `database.password`, or a token for RDS's IAM login.

use std::fmt;
use std::sync::Arc;

use super::declared::{
    CONNECTION_FACTORY, ConnectionFactory, IAM_HOST, IAM_PORT, IAM_REGION, PASSWORD,
    WRAPPER_PLUGINS,
};
use super::hosts::Host;
use crate::config::schema::{Reader, Secret};
use crate::model::{Fault, Halt};
use crate::net::{RdsSigner, aws_region};
use crate::runtime::since_epoch;

#[derive(Clone, Debug)]
pub(crate) enum Password {
    /// Empty if none was given.
    Fixed(Secret),
    Iam(Arc<IamLogin>),
}

pub(crate) struct IamLogin {
    region: Option<String>,
    /// What to sign for, in place of the name and the port that are dialled.
    host: Option<String>,
    port: Option<u16>,
    signer: RdsSigner,
}

impl Password {
    pub(super) fn read(reader: &mut Reader) -> Self {
        let fixed = reader.secret(PASSWORD);
        let factories = reader.choices::<ConnectionFactory>(CONNECTION_FACTORY);
        let (iam, others): (Vec<_>, Vec<_>) =
            reader.list(WRAPPER_PLUGINS).into_iter().partition(|plugin| plugin == "iam");
        if !others.is_empty() {
            reader.warnings.push(format!("in {}, only iam has an effect", WRAPPER_PLUGINS.name));
        }
        let login = IamLogin {
            region: reader.optional(IAM_REGION),
            host: reader.optional(IAM_HOST),
            port: reader.optional(IAM_PORT).and_then(|port| port.parse().ok()),
            signer: RdsSigner::default(),
        };
        if login.region.as_deref().is_some_and(|region| !aws_region::is_valid(region)) {
            reader.reject(IAM_REGION, "must be a region, such as eu-west-1");
        }
        if iam.is_empty() && !factories.contains(&ConnectionFactory::AwsIam) {
            for unused in [IAM_REGION, IAM_HOST, IAM_PORT] {
                if reader.was_given(unused) {
                    let (name, plugins) = (unused.name, WRAPPER_PLUGINS.name);
                    reader.warnings.push(format!("{name} has no effect without {plugins}=iam"));
                }
            }
            return Self::Fixed(fixed.unwrap_or_default());
        }
        if fixed.is_some() {
            reader.warnings.push(format!("{} has no effect with an IAM login", PASSWORD.name));
        }
        Self::Iam(Arc::new(login))
    }

    /// A token is sent as it is, so it needs TLS.
    pub fn is_token(&self) -> bool {
        matches!(self, Self::Iam(_))
    }

    /// The password for one login. It may block, so an async task calls [`Self::get`].
    pub fn blocking_get(&self, host: &Host, user: &str) -> Result<Secret, Fault> {
        match self {
            Self::Fixed(password) => Ok(password.clone()),
            Self::Iam(login) => login.token(host, user),
        }
    }

    pub async fn get(&self, host: &Host, user: &str) -> Result<Secret, Fault> {
        if !self.is_token() {
            return self.blocking_get(host, user);
        }
        let (password, host, user) = (self.clone(), host.clone(), user.to_owned());
        let token = tokio::task::spawn_blocking(move || password.blocking_get(&host, &user));
        token.await.map_err(|_| Halt::internal("the making of an IAM token was cut short"))?
    }
}

impl IamLogin {
    fn token(&self, dialled: &Host, user: &str) -> Result<Secret, Fault> {
        let name = self.host.as_ref().unwrap_or(&dialled.name).clone();
        let endpoint = Host { name, port: self.port.unwrap_or(dialled.port) };
        let region = self.region.clone().or_else(|| aws_region::of_host(&endpoint.name));
        let region = region.or_else(aws_region::of_environment).ok_or_else(|| {
            let cause =
                format!("the name {} does not say which AWS region it is in", endpoint.name);
            Halt::bad_config(cause, "set database.iamHost to the endpoint, or database.iamRegion")
        })?;
        self.signer.token(&endpoint.to_string(), user, &region, since_epoch()).map(Secret::new)
    }
}

impl fmt::Debug for IamLogin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("IamLogin(..)")
    }
}
