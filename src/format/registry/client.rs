//! A schema registry, under whichever API it has.

use super::api::{Api, Registered, Version};
use super::apicurio::Apicurio;
use super::confluent::Confluent;
use super::transport::{PATIENCE, Transport};
use crate::config::{Converter, RegistryApi, RegistryConfig};
use crate::model::{Fault, Halt, HaltCode, IdKind, IdPlacement, SchemaId};
use crate::runtime::{Patience, StopHandle};

pub(crate) struct Registry(Transport);

impl Registry {
    pub fn new(config: &RegistryConfig, stop: &StopHandle) -> Self {
        Self(Transport::new(config, stop))
    }

    /// The converter's registry, if it has one.
    pub fn of(converter: &Converter, stop: &StopHandle) -> Option<Self> {
        Some(Self::new(&converter.avro()?.registry, stop))
    }

    pub fn config(&self) -> &RegistryConfig {
        &self.0.config
    }

    fn api(&self) -> &'static dyn Api {
        api_of(self.0.config.api)
    }

    /// The text of a record's schema. A header says which kind of id it holds.
    pub fn schema(&self, SchemaId { number, placement }: SchemaId) -> Result<String, Fault> {
        let api = match (self.0.config.api, placement) {
            (RegistryApi::Apicurio(_), IdPlacement::Header(kind)) => RegistryApi::Apicurio(kind),
            (RegistryApi::Confluent, IdPlacement::Header(IdKind::Global)) => {
                let cause = "its schema has a global id, which only Apicurio's own API knows";
                let remedy = "give the registry's URL that ends in /apis/registry/v2";
                return Err(Halt::bad_config(cause, remedy).into());
            }
            (api, _) => api,
        };
        api_of(api).find_schema(&self.0, number)?.map(|found| found.text).ok_or_else(|| {
            let remedy = self.0.url_remedy();
            let remedy = format!("use the registry that the records were written with: {remedy}");
            refused(format!("{self} has no schema with id {number}"), &remedy)
        })
    }

    pub(super) fn find_schema(&self, id: u32) -> Result<Option<Registered>, Fault> {
        self.api().find_schema(&self.0, id)
    }

    /// For an id that the registry has given out. One of its nodes may not have it yet.
    pub(super) fn await_schema(&self, id: u32) -> Result<Option<Registered>, Fault> {
        let mut patience = Patience::new(PATIENCE);
        loop {
            let found = self.find_schema(id)?;
            if found.is_some() || !patience.wait(None, &self.0.stop)? {
                return Ok(found);
            }
        }
    }

    pub(crate) fn check(&self) -> Result<(), Fault> {
        self.api().check(&self.0)
    }

    pub(super) fn latest(&self, subject: &str) -> Result<Option<Version>, Fault> {
        self.api().latest(&self.0, subject)
    }

    pub(super) fn look_up(&self, subject: &str, schema: &str) -> Result<Option<u32>, Fault> {
        self.api().look_up(&self.0, subject, schema)
    }

    /// `None` if the schema is incompatible with the subject's earlier ones.
    pub(super) fn register(&self, subject: &str, schema: &str) -> Result<Option<u32>, Fault> {
        match self.api().register(&self.0, subject, schema)? {
            Ok(id) => Ok(Some(id)),
            Err(409) => Ok(None),
            Err(status @ (400 | 413 | 422)) => Err(refused(
                format!("{self} refused the schema for subject {subject} with HTTP {status}"),
                "see the registry's log for why; it may be read-only, or limit schemas' sizes",
            )),
            Err(status) => Err(self.0.refusal(status)),
        }
    }

    pub(super) fn would_accept(&self, subject: &str, schema: &str) -> Result<bool, Fault> {
        self.api().would_accept(&self.0, subject, schema)
    }
}

fn api_of(api: RegistryApi) -> &'static dyn Api {
    match api {
        RegistryApi::Confluent => &Confluent,
        RegistryApi::Apicurio(IdKind::Global) => &Apicurio(IdKind::Global),
        RegistryApi::Apicurio(IdKind::Content) => &Apicurio(IdKind::Content),
    }
}

impl std::fmt::Display for Registry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

pub(super) fn refused(cause: String, remedy: &str) -> Fault {
    Halt::new(HaltCode::RegistryRefused, cause, remedy).into()
}
