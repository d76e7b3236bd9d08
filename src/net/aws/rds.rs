//! Tokens with which an IAM identity logs in to a database on RDS or Aurora.

use std::error::Error;
use std::time::Duration;

use aws_credential_types::Credentials;
use percent_encoding::utf8_percent_encode;

use super::credentials::CredentialCache;
use super::signing::{RESERVED, Signature};
use crate::model::{Fault, Halt};

#[derive(Default)]
pub(crate) struct RdsSigner {
    credentials: CredentialCache,
}

impl RdsSigner {
    /// `endpoint` is `HOST:PORT`, and `now` counts from 1970. A connection outlives its token.
    pub fn token(
        &self,
        endpoint: &str,
        user: &str,
        region: &str,
        now: Duration,
    ) -> Result<String, Fault> {
        presign(self.credentials.get(region, now)?, endpoint, user, region, now).map_err(|_| {
            let cause = format!("no IAM token can be made for {endpoint}");
            Halt::bad_config(cause, "check database.hostname and database.iamHost").into()
        })
    }
}

fn presign(
    credentials: Credentials,
    endpoint: &str,
    user: &str,
    region: &str,
    now: Duration,
) -> Result<String, Box<dyn Error>> {
    let url = format!("{endpoint}/?Action=connect&DBUser={}", utf8_percent_encode(user, RESERVED));
    Signature { credentials, service: "rds-db", region, now }.presign(url)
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
