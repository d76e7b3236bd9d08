//! The server's side of TLS.

use openssl::error::ErrorStack;
use openssl::ssl::{SslAcceptor, SslMethod, SslVerifyMode, SslVersion};

use crate::config::ListenerTls;
use crate::model::Halt;

pub(super) fn acceptor(tls: &ListenerTls) -> Result<SslAcceptor, Halt> {
    build(tls).map_err(|error| {
        let reason = error.errors().first().and_then(|error| error.reason()).unwrap_or("unknown");
        let cause = format!("the https listener's key or certificate is unusable: {reason}");
        Halt::bad_config(cause, "give listeners.https.ssl.keystore.location another")
    })
}

fn build(tls: &ListenerTls) -> Result<SslAcceptor, ErrorStack> {
    let mut builder = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
    let (older, newer) = (SslVersion::TLS1_2, SslVersion::TLS1_3);
    builder.set_min_proto_version(Some(if tls.allows_1_2 { older } else { newer }))?;
    builder.set_max_proto_version(Some(if tls.allows_1_3 { newer } else { older }))?;
    tls.identity.install(&mut builder)?;
    if let Some(clients) = &tls.clients {
        clients.install(&mut builder)?;
        // Tells a client which of its certificates to show.
        clients.certificates().iter().try_for_each(|issuer| builder.add_client_ca(issuer))?;
        // Without one, resuming a verified session is a fatal error.
        builder.set_session_id_context(b"rowferry")?;
        let mut mode = SslVerifyMode::PEER;
        mode.set(SslVerifyMode::FAIL_IF_NO_PEER_CERT, tls.requires_certificate);
        builder.set_verify(mode);
    }
    Ok(builder.build())
}
