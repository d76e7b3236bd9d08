//! Amazon MSK's IAM login, under the settings of Java's `aws-msk-iam-auth`.
//!
//! Its own mechanism, `AWS_MSK_IAM`, becomes OAUTHBEARER, which the same listeners take.

use crate::config::syntax::Settings;
use crate::net::{AccessKeys, AwsLogin, Role, aws_region};

pub(super) const MECHANISM: &str = "AWS_MSK_IAM";
pub(super) const CLIENT_HANDLER: &str = "sasl.client.callback.handler.class";

const OPTIONS: &[&str] = &[
    "awsProfileName",
    "awsRoleAccessKeyId",
    "awsRoleArn",
    "awsRoleExternalId",
    "awsRoleSecretAccessKey",
    "awsRoleSessionName",
    "awsRoleSessionToken",
    "awsStsRegion",
    // These have no effect.
    "awsAddDefaultProviders",
    "awsDebugCreds",
    "awsMaxBackOffTimeMs",
    "awsMaxRetries",
];
/// Java's, which a role's trust policy may ask for.
const SESSION_NAME: &str = "aws-msk-iam-auth";

pub(super) fn is_handler(class: &str) -> bool {
    let name = class.strip_prefix("software.amazon.msk.auth.iam.");
    matches!(name, Some("IAMClientCallbackHandler" | "IAMOAuthBearerLoginCallbackHandler"))
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct MskIam {
    pub login: AwsLogin,
    pub region: String,
}

impl MskIam {
    /// `options` are those of `sasl.jaas.config`.
    pub(super) fn new(options: &Settings, bootstrap_servers: &str) -> Result<Self, String> {
        // One that is misspelled would log in as someone else. It is not quoted, as it may be a secret.
        if !options.keys().all(|name| OPTIONS.contains(&name.as_str())) {
            let known = OPTIONS.join(", ");
            return Err(format!("sasl.jaas.config for an IAM login takes only {known}"));
        }
        let option = |name: &str| options.get(name).filter(|value| !value.is_empty()).cloned();
        let sts_region = option("awsStsRegion").filter(|region| region != "aws-global");
        if sts_region.as_deref().is_some_and(|region| !aws_region::is_valid(region)) {
            return Err(
                "awsStsRegion in sasl.jaas.config must be a region, such as eu-west-1".into()
            );
        }
        let role = option("awsRoleArn").map(|arn| Role {
            arn,
            session_name: option("awsRoleSessionName").unwrap_or(SESSION_NAME.into()),
            external_id: option("awsRoleExternalId"),
            sts_region,
        });
        let keys = match (option("awsRoleAccessKeyId"), option("awsRoleSecretAccessKey"), &role) {
            (None, None, _) => None,
            (Some(id), Some(secret), Some(_)) => {
                Some(AccessKeys { id, secret, session_token: option("awsRoleSessionToken") })
            }
            _ => {
                return Err("awsRoleAccessKeyId and awsRoleSecretAccessKey in sasl.jaas.config \
                            need each other, and awsRoleArn"
                    .into());
            }
        };
        let region = bootstrap_servers.split(',').find_map(aws_region::of_host);
        let region = region.or_else(aws_region::of_environment).ok_or(
            "an IAM login needs AWS_REGION to be set, as the names in bootstrap.servers do not \
             say which region they are in",
        )?;
        Ok(Self { login: AwsLogin { profile: option("awsProfileName"), keys, role }, region })
    }
}
