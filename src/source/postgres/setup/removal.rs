//! Which of a connector's objects in the database `retire` and `reset` may drop, and dropping them.

use super::{catch_all, slot};
use crate::model::{Checkpoint, Halt, HaltCode, Position};
use crate::source::identity::SourceIdentity;
use crate::source::postgres::catalog::publications;
use crate::source::postgres::conn::{Client, QueryResult, sql};

/// What retiring a connector does in the database.
#[derive(Default)]
pub(crate) struct Removal {
    drops_slot: bool,
    advances_to: Option<Position>,
    drops: Vec<String>,
    /// Each thing that is dropped or kept, with the reason.
    pub steps: Vec<String>,
}

/// Only what is provably this connector's, and that no one else can be using, is dropped.
pub(crate) async fn plan(
    client: &mut Client,
    connector: &str,
    checkpoint: Option<&Checkpoint>,
    keeps_slot: bool,
) -> QueryResult<Removal> {
    let source = stored_identity(checkpoint);
    let checkpoint = checkpoint.filter(|_| !source.slot.is_empty());
    let target = client.target.clone();
    let (settings, name) = (&target.config, &target.config.slot);
    let mark = publications::mark(connector, name);
    let mut names = settings.publications.clone();
    let own = names.first().map(|main| [publications::inserts_name(main), catch_all::name(main)]);
    names.extend(own.into_iter().flatten());
    let (found, slot) = (publications::load(client, &names).await?, slot::report(client).await?);
    let system = "SELECT system_identifier::text FROM pg_catalog.pg_control_system()";
    let system: String = client.value(system, &[]).await?;
    let objection = match checkpoint {
        _ if keeps_slot => Some("that was asked for"),
        _ if slot.check_free().is_err() => Some("something else is reading from it"),
        Some(_) if source.system != system || source.slot != *name => {
            Some("the stored state is of another server or slot")
        }
        Some(Checkpoint { position: position @ Some(_), .. }) if slot.confirmed() > *position => {
            Some("it is past the stored position, so it may be someone else's by now")
        }
        None if !found.iter().any(|publication| publication.comment == mark) => {
            Some("nothing shows that it is this connector's")
        }
        _ => None,
    };
    let mut removal =
        Removal { drops_slot: slot.exists() && objection.is_none(), ..Removal::default() };
    // An instance's last acknowledgement may never have reached the server.
    if let Some(Checkpoint { position: Some(position), history_mark, .. }) = checkpoint
        && keeps_slot
        && (&source.system, &source.slot) == (&system, name)
        && slot.check_covers(*position).is_ok()
        && slot.confirmed() < Some(*position)
    {
        // A server that has restarted may have another log up to there, which only a start checks.
        let started = target.server_started_micros();
        let is_same_log = history_mark.is_some_and(|it| it.server_started_micros == started);
        removal.advances_to = is_same_log.then_some(*position);
        removal.steps.push(match is_same_log {
            true => format!("advance slot {name} to {position}, which Kafka has reached"),
            false => format!(
                "leave slot {name} short of {position}, as the server has restarted; its next \
                 reader repeats the last transactions, unless you first start and stop the connector"
            ),
        });
    }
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
        let (name, drop) =
            (&publication.name, format!("DROP PUBLICATION {}", sql::identifier(&publication.name)));
        removal.steps.push(match &reader {
            _ if publication.comment != mark => {
                format!("keep publication {name}, which this connector did not create")
            }
            Some(slot) => format!(
                "keep publication {name}, as slot {slot} may be read with it; if not: {drop}"
            ),
            None => {
                removal.drops.push(drop);
                format!("drop publication {name}")
            }
        });
    }
    Ok(removal)
}

impl Removal {
    pub async fn carry_out(&self, client: &mut Client) -> QueryResult<()> {
        if self.drops_slot {
            slot::discard(client).await?;
        }
        if let Some(position) = self.advances_to {
            slot::advance(client, position).await?;
        }
        if !self.drops.is_empty() {
            publications::change(client, &self.drops, "COMMIT").await?;
        }
        Ok(())
    }
}

/// A damaged one counts as none, as a reset is its remedy.
fn stored_identity(checkpoint: Option<&Checkpoint>) -> SourceIdentity {
    checkpoint.and_then(|stored| SourceIdentity::of(stored).ok()).unwrap_or_default()
}

/// What a reset does to slots. Fails if it would drop one that may be someone else's.
pub(crate) async fn reset_steps(
    client: &mut Client,
    connector: &str,
    checkpoint: Option<&Checkpoint>,
) -> QueryResult<Vec<String>> {
    let slot = slot::report(client).await?;
    slot.check_free()?;
    let stored = stored_identity(checkpoint);
    let (name, earlier) = (&slot.name, &stored.slot);
    let is_named_in_state = earlier == name || checkpoint.is_some_and(|stored| stored.afresh);
    if slot.exists()
        && !is_named_in_state
        && !plan(client, connector, None, false).await?.drops_slot
    {
        let cause = format!(
            "nothing shows that slot {name} is this connector's, and a reset would drop it"
        );
        let remedy = format!(
            "choose another slot.name, or if no one needs it, run: SELECT pg_drop_replication_slot('{name}')"
        );
        return Err(Halt::new(HaltCode::SlotUnavailable, cause, remedy).into());
    }
    let drop = slot.exists().then(|| format!("drop slot {name}, with the changes that it holds"));
    let keep = (earlier != name && !earlier.is_empty()).then(|| {
        format!("keep the earlier slot {earlier}, if it exists; it holds log until you drop it")
    });
    Ok(drop.into_iter().chain(keep).collect())
}
