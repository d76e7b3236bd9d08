//! Which of a connector's objects in the database may be dropped, and dropping them.

use super::{catch_all, slot};
use crate::model::{Checkpoint, Fault};
use crate::source::postgres::catalog::publications;
use crate::source::postgres::conn::sql;
use crate::source::postgres::observer::Observer;

/// What retiring a connector does in the database.
#[derive(Default)]
pub(crate) struct Removal {
    pub drops_slot: bool,
    drops: Vec<String>,
    /// Each thing that is dropped or kept, with the reason.
    pub steps: Vec<String>,
}

impl Observer {
    /// Only what is provably this connector's, and that no one else can be using, is dropped.
    pub fn plan_removal(
        &mut self,
        checkpoint: Option<&Checkpoint>,
        keeps_slot: bool,
    ) -> Result<Removal, Fault> {
        let (target, client) = (self.client.target.clone(), &mut self.client);
        let (settings, name) = (&target.config, &target.config.slot);
        let mark = publications::mark(&self.config.name, name);
        let mut names = settings.publications.clone();
        let own =
            names.first().map(|main| [publications::inserts_name(main), catch_all::name(main)]);
        names.extend(own.into_iter().flatten());
        self.waiter.wait(async {
            let (found, slot) = (publications::load(client, &names).await?, slot::report(client).await?);
            let system = "SELECT system_identifier::text FROM pg_catalog.pg_control_system()";
            let system: String = client.value(system, &[]).await?;
            let objection = match checkpoint {
                _ if keeps_slot => Some("that was asked for"),
                _ if slot.check_free().is_err() => Some("something else is reading from it"),
                Some(Checkpoint { source, .. }) if source.system != system || source.slot != *name => {
                    Some("the stored state is of another server or slot")
                }
                Some(Checkpoint { position: Some(position), .. }) if slot.is_past(*position) => {
                    Some("it is past the stored position, so it may be someone else's by now")
                }
                None if !found.iter().any(|publication| publication.comment == mark) => {
                    Some("nothing shows that it is this connector's")
                }
                _ => None,
            };
            let mut removal = Removal { drops_slot: slot.exists() && objection.is_none(), ..Removal::default() };
            removal.steps.extend(slot.exists().then(|| match objection {
                None => format!("drop slot {name}"),
                Some(reason) => format!(
                    "keep slot {name}, as {reason}; it holds log until: SELECT pg_drop_replication_slot({})",
                    sql::literal(name)
                ),
            }));
            // The catalog does not say which publications a slot is read with.
            let readers = "SELECT min(slot_name::text) FROM pg_catalog.pg_replication_slots
                           WHERE database = current_database() AND plugin = 'pgoutput' AND NOT (slot_name::text = $1 AND $2)";
            let reader: Option<String> = client.value(readers, &[name, &removal.drops_slot]).await?;
            for publication in found {
                let (name, drop) = (&publication.name, format!("DROP PUBLICATION {}", sql::identifier(&publication.name)));
                removal.steps.push(match &reader {
                    _ if publication.comment != mark => format!("keep publication {name}, which this connector did not create"),
                    Some(slot) => format!("keep publication {name}, as slot {slot} may be read with it; if not: {drop}"),
                    None => {
                        removal.drops.push(drop);
                        format!("drop publication {name}")
                    }
                });
            }
            Ok(removal)
        })
    }

    /// Only after fencing may this be called.
    pub fn remove(&mut self, removal: &Removal) -> Result<(), Fault> {
        self.waiter.wait(async {
            if removal.drops_slot {
                slot::discard(&mut self.client).await?;
            }
            if !removal.drops.is_empty() {
                publications::change(&self.client, &removal.drops, "COMMIT").await?;
            }
            Ok(())
        })
    }
}
