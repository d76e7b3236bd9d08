//! The client's side of the network: dialling, TLS, key and trust stores, HTTP, OAuth, AWS and
//! Kubernetes.

mod aws;
pub(crate) mod dial;
mod http;
pub(crate) mod keystore;
mod kubernetes;
mod oauth;
mod tls;

pub(crate) use aws::{
    AccessKeys, AwsLogin, MskSigner, RdsSigner, Role, SecretsManager, region as aws_region,
};
pub(crate) use http::HttpClient;
pub(crate) use keystore::{Identity, Keystores, Trust};
pub(crate) use kubernetes::KubernetesResource;
pub(crate) use oauth::{Token, TokenEndpoint, Tokens, form_encode};
pub(crate) use tls::client::{TlsClient, Verifies, bad_keystore, is_loopback};
pub(crate) use tls::refusal::TlsRefusal;
pub(crate) use tls::settings::TlsSettings;
