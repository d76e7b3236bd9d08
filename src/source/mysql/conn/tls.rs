//! What Debezium's `database.ssl.*` settings mean.

use crate::config::{MysqlSslMode, MysqlTls, Secret};
use crate::model::Halt;
use crate::net::{Identity, Keystores, TlsClient, Trust, Verifies};

/// `None` if TLS is disabled.
pub(super) fn load(settings: &MysqlTls) -> Result<Option<TlsClient>, Halt> {
    let verifies = match settings.mode {
        MysqlSslMode::Disabled => return Ok(None),
        MysqlSslMode::Preferred | MysqlSslMode::Required => Verifies::Nothing,
        MysqlSslMode::VerifyCa => Verifies::Authority,
        MysqlSslMode::VerifyIdentity => Verifies::Host,
    };
    let unusable = |name: &'static str| {
        move |problem: String| {
            let remedy = format!("correct {name} and {name}.password");
            Halt::bad_config(format!("{name} {problem}"), remedy)
        }
    };
    let password = settings.truststore_password.as_ref().map(Secret::expose);
    let trust = settings.truststore.as_ref().map(|path| Trust::load(path, password));
    let trust = trust.transpose().map_err(unusable("database.ssl.truststore"))?;
    let password = settings.keystore_password.as_ref().map(Secret::expose);
    let identity = settings.keystore.as_ref().map(|path| Identity::load(path, password, None));
    let identity = identity.transpose().map_err(unusable("database.ssl.keystore"))?;
    Ok(Some(TlsClient { keystores: Keystores { trust, identity }, verifies }))
}
