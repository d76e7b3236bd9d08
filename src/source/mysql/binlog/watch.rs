//! Looks now and then for what changes MySQL's GTIDs without an event in the stream.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::catalog::{Catalog, ServerCatalog};
use super::history::purged_undelivered;
use crate::model::{Fault, Position};
use crate::source::mysql::catalog::watermarks;
use crate::source::mysql::gtid::GtidSet;
use crate::source::mysql::position::{Place, SharedTrail};

const INTERVAL: Duration = Duration::from_secs(5);

pub(crate) struct Watch {
    catalog: Rc<ServerCatalog>,
    due: Instant,
    /// Purged GTIDs that may still be on their way, and all that the server had executed then.
    purged: Option<(GtidSet, GtidSet)>,
    /// From this position on every transaction has a GTID, and these lie before it.
    switched_on: Option<(Position, GtidSet)>,
}

impl Watch {
    pub fn new(catalog: Rc<ServerCatalog>) -> Self {
        Self { catalog, due: Instant::now() + INTERVAL, purged: None, switched_on: None }
    }

    /// `is_idle` says that the server has nothing more to send.
    pub fn check(&mut self, trail: &SharedTrail, is_idle: bool) -> Result<(), Fault> {
        self.catalog.client.borrow_mut().close_idle();
        if let Some((_, executed)) =
            self.switched_on.take_if(|(from, _)| trail.lock().position() >= *from)
        {
            trail.lock().complete_gtids(&executed);
            tracing::info!("the server's GTIDs are on, so the connector can now follow a failover");
        }
        if Instant::now() < self.due || self.catalog.is_mariadb() {
            return Ok(());
        }
        let head = trail.lock().head();
        match head {
            Place::Gtids(head) => return self.check_purged(&head.gtids, is_idle),
            Place::File(head) if head.has_all_gtids || self.switched_on.is_some() => {}
            Place::File(_) => {
                self.switched_on = self.catalog.client.borrow().query_in_pool(async |client| {
                    if !client.has_gtids().await? {
                        return Ok(None);
                    }
                    let executed = client.executed().await?;
                    Ok(Some((watermarks::head(client).await?, executed)))
                })?;
            }
        }
        self.due = Instant::now() + INTERVAL;
        Ok(())
    }

    /// A server can take on GTIDs without logging them, as when a dump is loaded. Our count of them
    /// would then no longer be the server's.
    fn check_purged(&mut self, passed: &GtidSet, is_idle: bool) -> Result<(), Fault> {
        match &self.purged {
            Some((purged, executed)) if !passed.contains_all(purged) => {
                if is_idle || !executed.contains_all(passed) {
                    let lost = purged.without(passed);
                    return self.catalog.client.borrow().query_in_pool(async |client| {
                        Err(Fault::Retriable(purged_undelivered(&client.target, &lost)))
                    });
                }
            }
            _ => {
                self.purged = Some(self.catalog.client.borrow().query_in_pool(async |client| {
                    Ok((client.purged().await?, client.executed().await?))
                })?);
                self.due = Instant::now() + INTERVAL;
            }
        }
        Ok(())
    }
}
