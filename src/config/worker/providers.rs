//! `config.providers`: which of the worker's files, variables and secrets a connector may refer to.

use std::path::{Path, PathBuf};

use super::declared::{self, AwsMethod, ProviderClass, RawEncoding};
use crate::config::ConfigError;
use crate::config::schema::Reader;
use crate::config::syntax::providers::{Allowed, Provider, Providers};
use crate::config::syntax::rewrite::ExactPattern;
use crate::config::syntax::secret_stores::SecretStore;
use crate::config::syntax::{Settings, read_properties};
use crate::net::{AccessKeys, AwsLogin, KubernetesResource, SecretsManager, aws_region};

/// For the references of the worker file itself. Faults in it are reported when it is read.
pub(super) fn of_own_file(settings: &Settings) -> Providers {
    read(&mut declarations(settings)).widened()
}

fn declarations(settings: &Settings) -> Reader {
    let mut declarations = settings.clone();
    declarations.retain(|key, _| key.starts_with(declared::PROVIDERS.name));
    Reader::new(declarations, Vec::new())
}

/// A Kafka client's file. As in Java, it has references only if it has `config.providers`.
pub(crate) fn read_client_file(path: &Path) -> Result<Settings, ConfigError> {
    let mut settings = read_properties(path)?;
    if !settings.contains_key(declared::PROVIDERS.name) {
        return Ok(settings);
    }
    let mut declarations = declarations(&settings);
    let providers = read(&mut declarations).widened();
    declarations.finish()?;
    settings.retain(|key, _| !key.starts_with(declared::PROVIDERS.name));
    let mut reader = Reader::resolving(settings, Vec::new(), &providers);
    let resolved = std::mem::take(&mut reader.entries);
    reader.finish().map(|_| resolved)
}

pub(super) fn read(reader: &mut Reader) -> Providers {
    let aliases = reader.list(declared::PROVIDERS);
    let read_one = |alias: String| {
        let provider = reader.within(&format!("config.providers.{alias}."), |own| {
            let provider = read_provider(own);
            let unused = own.family("").into_keys().map(|key| format!("{key} has no effect"));
            own.warnings.extend(unused);
            provider
        });
        (alias, provider)
    };
    Providers::only(aliases.into_iter().map(read_one).collect())
}

fn read_provider(reader: &mut Reader) -> Provider {
    match reader.choice(declared::PROVIDER_CLASS) {
        ProviderClass::File => Provider::File(read_paths(reader)),
        ProviderClass::Directory => Provider::Directory(read_paths(reader)),
        ProviderClass::Environment => {
            Provider::Environment(read_names(reader).unwrap_or_else(|| {
                warn_of_no_allowlist(reader, declared::ALLOWED_NAMES.name);
                Allowed::Only(Vec::new())
            }))
        }
        ProviderClass::Secrets => {
            store(SecretStore::Kubernetes(KubernetesResource::Secret), reader)
        }
        ProviderClass::ConfigMaps => {
            store(SecretStore::Kubernetes(KubernetesResource::ConfigMap), reader)
        }
        ProviderClass::SecretsManager => store(read_secrets_manager(reader), reader),
    }
}

/// It needs no allowlist, as its server gives only what the worker's account has been granted.
fn store(store: SecretStore, reader: &mut Reader) -> Provider {
    Provider::Store(store, read_names(reader).unwrap_or(Allowed::Everything))
}

fn read_names(reader: &mut Reader) -> Option<Allowed<ExactPattern>> {
    let pattern = ExactPattern::new(&reader.optional(declared::ALLOWED_NAMES)?);
    let pattern = pattern.map_err(|fault| format!("cannot be used: {fault}"));
    Some(Allowed::Only(Vec::from_iter(reader.accept(declared::ALLOWED_NAMES, pattern))))
}

fn read_secrets_manager(reader: &mut Reader) -> SecretStore {
    let region = reader.optional(declared::AWS_REGION);
    if region.as_deref().is_some_and(|region| !aws_region::is_valid(region)) {
        reader.reject(declared::AWS_REGION, "must be a region, such as eu-west-1");
    }
    let [id, secret] = [declared::AWS_ACCESS_KEY, declared::AWS_SECRET_KEY]
        .map(|setting| reader.secret(setting).map(|it| it.expose().to_owned()));
    let keys = match (reader.choice(declared::AWS_METHOD), id, secret) {
        (AwsMethod::Default, ..) | (_, None, None) => None,
        (_, Some(id), Some(secret)) => Some(AccessKeys { id, secret, session_token: None }),
        _ => {
            reader.reject(declared::AWS_ACCESS_KEY, "and param.aws.secret.key need each other");
            None
        }
    };
    let RawEncoding::None = reader.choice(declared::AWS_RAW_ENCODING);
    let login = AwsLogin { keys, ..AwsLogin::default() };
    let manager =
        SecretsManager { login, region, endpoint: reader.optional(declared::AWS_ENDPOINT) };
    SecretStore::Aws(Box::new(manager), reader.optional(declared::AWS_PREFIX))
}

fn read_paths(reader: &mut Reader) -> Allowed<PathBuf> {
    let paths: Vec<_> = reader.list(declared::ALLOWED_PATHS).iter().map(PathBuf::from).collect();
    if paths.is_empty() {
        warn_of_no_allowlist(reader, declared::ALLOWED_PATHS.name);
    } else if !paths.iter().all(|path| path.is_absolute()) {
        reader.reject(declared::ALLOWED_PATHS, "must list absolute paths");
    }
    Allowed::Only(paths)
}

/// Unlike ours, Connect's provider can read everything if it has no allowlist.
fn warn_of_no_allowlist(reader: &mut Reader, name: &str) {
    reader.warnings.push(format!("{name} is not set, so connectors can read nothing through it"));
}
