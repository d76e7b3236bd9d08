//! Signs requests with AWS's Signature Version 4.

use std::error::Error;
use std::time::Duration;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningInstructions, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_types::DateTime;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tracing::subscriber::{NoSubscriber, with_default};

/// The longest that RDS and MSK accept.
pub(super) const TOKEN_LIFE: Duration = Duration::from_secs(15 * 60);
pub(super) const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(super) struct Signature<'a> {
    pub credentials: Credentials,
    pub service: &'a str,
    pub region: &'a str,
    /// Counted from 1970.
    pub now: Duration,
}

impl Signature<'_> {
    /// Adds itself to `url`, which has a query and no scheme.
    pub fn presign(self, mut url: String) -> Result<String, Box<dyn Error>> {
        let mut settings = SigningSettings::default();
        settings.expires_in = Some(TOKEN_LIFE);
        settings.signature_location = SignatureLocation::QueryParams;
        let (whole, body) = (format!("https://{url}"), SignableBody::empty());
        let request = SignableRequest::new("GET", whole, std::iter::empty(), body)?;
        for (name, value) in self.of(request, settings)?.params() {
            url += &format!("&{name}={}", utf8_percent_encode(value, RESERVED));
        }
        Ok(url)
    }

    pub fn of(
        self,
        request: SignableRequest<'_>,
        settings: SigningSettings,
    ) -> Result<SigningInstructions, Box<dyn Error>> {
        let (identity, time) =
            (self.credentials.into(), DateTime::from_secs_f64(self.now.as_secs_f64()));
        let params = SigningParams::builder().identity(&identity).region(self.region);
        let params = params.name(self.service).time(time.try_into()?).settings(settings);
        let params = params.build()?.into();
        // It logs the request and its signature.
        Ok(with_default(NoSubscriber::new(), || sign(request, &params))?.into_parts().0)
    }
}
