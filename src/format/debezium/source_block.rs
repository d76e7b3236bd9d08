//! The envelope's `source` block.

use super::envelope::{RecordKind, fact};
use crate::config::{ConnectorConfig, DatabaseConfig};
use crate::format::types::mapping::enumeration;
use crate::model::TableName;
use crate::transform::{Fact, Kind, Node, Schema, Unit};

/// The release of Debezium whose records ours match. Consumers go by it in `source.version`.
const DEBEZIUM_VERSION: &str = "3.7.1.Final";
const SNAPSHOT_MARKS: &str =
    "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental";

pub(crate) fn source(table: &TableName, config: &ConnectorConfig, kind: RecordKind) -> Node {
    let snapshot =
        Schema { default: Some("false".into()), ..enumeration(SNAPSHOT_MARKS).optional() };
    let snapshot = match kind {
        RecordKind::Read => fact(snapshot, Fact::Snapshot),
        _ => Node::constant(snapshot, "false"),
    };
    let (connector, database, sequence, own) = match &config.database {
        DatabaseConfig::Postgres(postgres) => {
            let sequence = fact(Kind::String.optional(), Fact::Sequence);
            ("postgresql", &postgres.database, sequence, postgres_fields(table))
        }
        DatabaseConfig::Mysql(_) => {
            ("mysql", &table.schema, null(Kind::String), mysql_fields(table))
        }
    };
    let common = [
        ("version", text(DEBEZIUM_VERSION)),
        ("connector", text(connector)),
        ("name", text(&config.topic_prefix)),
        ("ts_ms", fact(Kind::Int64.required(), Fact::SourceTime(Unit::Millis))),
        ("snapshot", snapshot),
        ("db", text(database)),
        ("sequence", sequence),
        ("ts_us", fact(Kind::Int64.optional(), Fact::SourceTime(Unit::Micros))),
        ("ts_ns", fact(Kind::Int64.optional(), Fact::SourceTime(Unit::Nanos))),
    ];
    Node::group(
        format!("io.debezium.connector.{connector}.Source"),
        Some(1),
        common.into_iter().chain(own),
    )
}

fn postgres_fields(table: &TableName) -> Vec<(&'static str, Node)> {
    vec![
        ("schema", text(&table.schema)),
        ("table", text(&table.table)),
        ("txId", fact(Kind::Int64.optional(), Fact::Xid)),
        ("lsn", fact(Kind::Int64.optional(), Fact::Lsn)),
        ("xmin", null(Kind::Int64)),
        ("origin", null(Kind::String)),
        ("origin_lsn", null(Kind::Int64)),
    ]
}

fn mysql_fields(table: &TableName) -> Vec<(&'static str, Node)> {
    vec![
        ("table", text(&table.table).optional()),
        ("server_id", fact(Kind::Int64.required(), Fact::ServerId)),
        ("gtid", fact(Kind::String.optional(), Fact::Gtid)),
        ("file", fact(Kind::String.required(), Fact::BinlogFile)),
        ("pos", fact(Kind::Int64.required(), Fact::BinlogOffset)),
        ("row", fact(Kind::Int32.required(), Fact::RowInEvent)),
        ("thread", fact(Kind::Int64.optional(), Fact::Thread)),
        ("query", null(Kind::String)),
    ]
}

fn text(text: &str) -> Node {
    Node::constant(Kind::String.required(), text)
}

fn null(kind: Kind) -> Node {
    Node::null(kind.required())
}
