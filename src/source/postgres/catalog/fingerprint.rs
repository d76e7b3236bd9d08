//! A short text that changes whenever a discovery could find anything new.

use crate::source::postgres::conn::{Client, QueryResult};

/// Each catalog that a discovery reads. Temporary tables come and go all the time.
const CATALOGS: &[&str] = &[
    "pg_class WHERE relpersistence <> 't'",
    "pg_attribute WHERE attnum > 0 AND attrelid NOT IN (TABLE temporaries)",
    "pg_index WHERE indrelid NOT IN (TABLE temporaries)",
    "pg_inherits",
    "pg_namespace",
    "pg_enum",
    "pg_auth_members",
    "pg_publication",
    "pg_publication_rel",
];

/// A changed row is a new one, with a later `xmin`. `counted` has the tables whose updates and
/// deletes show only in the server's counts.
pub(crate) async fn take(client: &mut Client, counted: &[u32]) -> QueryResult<String> {
    let by_schema = (client.version >= 15_0000).then_some(&"pg_publication_namespace");
    let sums = CATALOGS.iter().chain(by_schema).map(|catalog| {
        format!("(SELECT ROW(count(*), sum(xmin::text::int8)) FROM pg_catalog.{catalog}), ")
    });
    let query = format!(
        "WITH temporaries AS (SELECT oid FROM pg_catalog.pg_class WHERE relpersistence = 't')
         SELECT concat({}
            (SELECT ROW(rolsuper, rolinherit) FROM pg_catalog.pg_roles WHERE rolname = current_user),
            (SELECT sum(pg_catalog.pg_stat_get_tuples_updated(id)
                        + pg_catalog.pg_stat_get_tuples_deleted(id)) FROM unnest($1::oid[]) id))",
        String::from_iter(sums)
    );
    client.value(&query, &[&counted]).await
}
