//! Gives tables the replica identity that `replica.identity.autoset.values` asks for.

use std::collections::HashSet;

use crate::config::{ConnectorConfig, ReplicaIdentity};
use crate::model::{Finding, Subject};
use crate::source::postgres::catalog::{Entry, Inventory, publications};
use crate::source::postgres::conn::{Client, QueryResult, sql};

/// The application's statements queue behind the `ALTER` for as long as it waits.
const LOCK_TIMEOUT: &str = "SET LOCAL lock_timeout = 200";
const LOCKED: &str = "55P03";

/// Its identity and that index, whether it has a primary key, and whether any publication has a
/// column list or a row filter for it or a parent. Those must fit the identity, or updates fail. So
/// must generated columns from version 18 on, of which few are published.
const PRESENT: &str = "
    SELECT c.relreplident::text,
           (SELECT i.relname::text FROM pg_catalog.pg_index JOIN pg_catalog.pg_class i ON i.oid = indexrelid
            WHERE indrelid = c.oid AND indisreplident),
           EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate),
           EXISTS (SELECT FROM pg_catalog.pg_publication_rel r
                   WHERE (prrelid = c.oid OR prrelid IN (SELECT relid FROM pg_catalog.pg_partition_ancestors(c.oid)))
                     AND coalesce(to_jsonb(r) ->> 'prattrs', to_jsonb(r) ->> 'prqual') IS NOT NULL),
           EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = c.oid AND attgenerated <> '' AND NOT attisdropped)
    FROM pg_catalog.pg_class c WHERE c.oid = $1";

/// Each table is dealt with once in a run, so that someone who alters it back is not fought.
#[derive(Default)]
pub(super) struct IdentitySetter {
    settled: HashSet<u32>,
}

#[derive(Default)]
pub(super) struct Altered {
    pub any: bool,
    /// Whether one has to be tried again.
    pub is_unfinished: bool,
    pub warnings: Vec<Finding>,
}

impl IdentitySetter {
    pub async fn apply(
        &mut self,
        client: &mut Client,
        config: &ConnectorConfig,
        inventory: &Inventory,
    ) -> QueryResult<Altered> {
        let (target, mut altered) = (client.target.clone(), Altered::default());
        let identities = &target.config.replica_identities;
        if identities.is_empty() {
            return Ok(altered);
        }
        for root in inventory.selected(config) {
            // The log goes by the identity of the table that stores a row.
            let parts = [vec![root], inventory.leaves(root), inventory.children(root)].concat();
            let inherited =
                identities.of(&root.name).filter(|it| !matches!(it, ReplicaIdentity::Index(_)));
            for table in parts {
                if let Some(wanted) = identities.of(&table.name).or(inherited)
                    && !self.settled.contains(&table.id)
                {
                    self.alter(client, table, wanted, &mut altered).await?;
                }
            }
        }
        Ok(altered)
    }

    async fn alter(
        &mut self,
        client: &mut Client,
        table: &Entry,
        wanted: &ReplicaIdentity,
        altered: &mut Altered,
    ) -> QueryResult<()> {
        self.settled.insert(table.id);
        let Some(present) = client.rows(PRESENT, &[&table.id]).await?.pop() else { return Ok(()) };
        let (kind, index, clause) = match wanted {
            ReplicaIdentity::Default => ("d", None, "DEFAULT".to_owned()),
            ReplicaIdentity::Full => ("f", None, "FULL".to_owned()),
            ReplicaIdentity::Index(name) => {
                ("i", Some(&**name), format!("USING INDEX {}", sql::identifier(name)))
            }
        };
        if (present.get(0), present.get(1)) == (kind, index) {
            return Ok(());
        }
        let (name, has_key, is_narrowed) = (&table.name, present.get::<_, bool>(2), present.get(3));
        let alter = format!("ALTER TABLE ONLY {} REPLICA IDENTITY {clause}", sql::table(name));
        let remove = "take it out of replica.identity.autoset.values".to_owned();
        let (reason, remedy) = if is_narrowed {
            (
                "a publication has a column list or row filter for it, so its updates could fail"
                    .into(),
                remove,
            )
        } else if client.version >= 18_0000 && present.get(4) {
            ("it has a generated column, so its updates could fail".into(), remove)
        } else if *wanted == ReplicaIdentity::Default && !has_key {
            ("it has no primary key to serve as one, so its updates could fail".into(), remove)
        } else {
            match publications::change(client, &[LOCK_TIMEOUT.into(), alter.clone()], "COMMIT")
                .await
            {
                Ok(()) => {
                    tracing::info!("set the replica identity of {name} to {clause}");
                    altered.any = true;
                    return Ok(());
                }
                Err(error) if error.code() == LOCKED => {
                    altered.is_unfinished = self.settled.remove(&table.id);
                    ("it is in use".into(), format!("wait for the next try, or run: {alter}"))
                }
                Err(error) if error.is_refusal() => {
                    (error.answer.unwrap_or_default().1, format!("have its owner run: {alter}"))
                }
                Err(error) => return Err(error),
            }
        };
        let detail = format!("the replica identity of {name} is not set to {clause}: {reason}");
        altered.warnings.push(Finding::warn(Subject::Tables, detail, remedy));
        Ok(())
    }
}
