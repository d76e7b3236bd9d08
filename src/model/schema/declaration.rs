//! How a column was declared, in the terms that JDBC reports it in. No value depends on it.

use serde::{Deserialize, Serialize};

use crate::model::is_default;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Declaration {
    /// Such as `INT UNSIGNED`, `serial` or a domain's name.
    #[serde(rename = "type")]
    pub type_name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub length: Option<i32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub scale: Option<i32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub charset: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub comment: Option<String>,
}
