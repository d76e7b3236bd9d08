//! Decodes what an offline encoder wrote.

use serde_json::Value;

use super::decoder::{Decoder, Schemas};
use crate::format::OfflineSchemas;

pub(crate) struct OfflineDecoder {
    pub offline_schemas: OfflineSchemas,
    decoder: Decoder,
}

impl Default for OfflineDecoder {
    fn default() -> Self {
        let offline_schemas = OfflineSchemas::default();
        Self {
            decoder: Decoder::new(Schemas::OfflineSchemas(offline_schemas.clone())),
            offline_schemas,
        }
    }
}

impl OfflineDecoder {
    /// JSON is given as it was written, with its schema if it has one.
    pub fn decode(&mut self, payload: Option<&[u8]>) -> Value {
        let mut json = Vec::new();
        let decoded = self.decoder.write_as_sent(payload, &mut json).ok();
        let decoded = decoded.and_then(|()| serde_json::from_slice(&json).ok());
        decoded.unwrap_or_else(|| String::from_utf8_lossy(payload.unwrap_or_default()).into())
    }
}
