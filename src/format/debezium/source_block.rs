//! The envelope's `source` block, and the other ways in which Debezium's connectors differ.
//!
//! This is the only file in `format/` that names a database.

use crate::config::{ConnectorConfig, DatabaseConfig};
use crate::format::types::mapping::enumeration;
use crate::model::TableName;
use crate::transform::{Kind, Metadata, Node, Schema, Unit};

/// The release of Debezium whose records ours match. Consumers go by it in `source.version`.
const DEBEZIUM_VERSION: &str = "3.7.1.Final";
const SNAPSHOT_MARKS: &str =
    "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental";

/// The fields that place a record in the log: the commit before it, its transaction, and its position.
pub(crate) const POSITION_FIELDS: [&str; 3] = ["sequence", "txId", "lsn"];

fn connector(config: &ConnectorConfig) -> &'static str {
    match config.database {
        DatabaseConfig::Postgres(_) => "postgresql",
        DatabaseConfig::Mysql(_) => "mysql",
        DatabaseConfig::Mariadb(_) => "mariadb",
    }
}

/// Begins the names of the connector's own schemas.
pub(super) fn namespace(config: &ConnectorConfig) -> String {
    format!("io.debezium.connector.{}", connector(config))
}

/// In MySQL a truncate is a statement by itself, which Debezium gives no transaction.
pub(crate) fn truncate_has_transaction(config: &ConnectorConfig) -> bool {
    matches!(config.database, DatabaseConfig::Postgres(_))
}

/// The `db` of all the connector's records, if they have only one.
pub(crate) fn sole_database(config: &ConnectorConfig) -> Option<&str> {
    match &config.database {
        DatabaseConfig::Postgres(postgres) => Some(&postgres.database),
        DatabaseConfig::Mysql(_) | DatabaseConfig::Mariadb(_) => None,
    }
}

/// `is_read` for a backfilled row.
pub(super) fn source(table: &TableName, config: &ConnectorConfig, is_read: bool) -> Node {
    let snapshot =
        Schema { default: Some("false".into()), ..enumeration(SNAPSHOT_MARKS).optional() };
    let snapshot = match is_read {
        true => Node::metadata(snapshot, Metadata::Snapshot),
        false => Node::constant(snapshot, "false"),
    };
    let (database, sequence, own) = match &config.database {
        DatabaseConfig::Postgres(postgres) => {
            let sequence = Node::metadata(Kind::String.optional(), Metadata::Sequence);
            (&postgres.database, sequence, postgres_fields(table))
        }
        DatabaseConfig::Mysql(_) | DatabaseConfig::Mariadb(_) => {
            (&table.schema, null(Kind::String), mysql_fields(table, config.database.has_queries()))
        }
    };
    let common = [
        ("version", Node::text(DEBEZIUM_VERSION)),
        ("connector", Node::text(connector(config))),
        ("name", Node::text(&config.topic_prefix)),
        ("ts_ms", Node::metadata(Kind::Int64.required(), Metadata::SourceTime(Unit::Millis))),
        ("snapshot", snapshot),
        ("db", Node::text(database)),
        ("sequence", sequence),
        ("ts_us", Node::metadata(Kind::Int64.optional(), Metadata::SourceTime(Unit::Micros))),
        ("ts_ns", Node::metadata(Kind::Int64.optional(), Metadata::SourceTime(Unit::Nanos))),
    ];
    Node::group(format!("{}.Source", namespace(config)), Some(1), common.into_iter().chain(own))
}

fn postgres_fields(table: &TableName) -> Vec<(&'static str, Node)> {
    vec![
        ("schema", Node::text(&table.schema)),
        ("table", Node::text(&table.table)),
        ("txId", Node::metadata(Kind::Int64.optional(), Metadata::Xid)),
        ("lsn", Node::metadata(Kind::Int64.optional(), Metadata::LogOffset)),
        ("xmin", null(Kind::Int64)),
        ("origin", null(Kind::String)),
        ("origin_lsn", null(Kind::Int64)),
    ]
}

fn mysql_fields(table: &TableName, has_query: bool) -> Vec<(&'static str, Node)> {
    let query = has_query.then(|| Node::metadata(Kind::String.optional(), Metadata::Query));
    vec![
        ("table", Node::text(&table.table).optional()),
        ("server_id", Node::metadata(Kind::Int64.required(), Metadata::ServerId)),
        ("gtid", Node::metadata(Kind::String.optional(), Metadata::GlobalId)),
        ("file", Node::metadata(Kind::String.required(), Metadata::File)),
        ("pos", Node::metadata(Kind::Int64.required(), Metadata::FileOffset)),
        ("row", Node::metadata(Kind::Int32.required(), Metadata::RowInEvent)),
        ("thread", Node::metadata(Kind::Int64.optional(), Metadata::Thread)),
        ("query", query.unwrap_or_else(|| null(Kind::String))),
    ]
}

fn null(kind: Kind) -> Node {
    Node::null(kind.required())
}
