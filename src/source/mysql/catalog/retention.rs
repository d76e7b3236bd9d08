//! Reads how long the server keeps its binlog. It purges by age, whoever has read it.

use std::time::Duration;

use indicatif::HumanDuration;
use serde_json::{Value, json};

use super::service::{self, Service};
use super::variables::Variables;
use crate::model::{Expiry, Finding, LogUse, Subject};
use crate::source::mysql::conn::{Client, QueryResult};

const HOUR_SECONDS: u64 = 3600;
/// Less than this does not last over a weekend.
const RETENTION_ADVISED_HOURS: u64 = 72;

/// The limit in days counts if the other is zero.
const VARIABLES: &[&str] = &["binlog_expire_logs_auto_purge", SETTING, "expire_logs_days"];
const SETTING: &str = "binlog_expire_logs_seconds";
const RDS_SETTING: &str = "binlog retention hours";

pub(crate) struct Retention {
    service: Service,
    limit: Limit,
}

#[derive(Clone, Copy)]
enum Limit {
    /// With zero, a file goes as soon as the service has no use for it.
    Seconds(u64),
    None,
    Unknown,
}

impl Retention {
    pub async fn read(client: &mut Client) -> QueryResult<Self> {
        let variables = Variables::read(client, &[VARIABLES, service::VARIABLES]).await?;
        let service = Service::of(&variables, &client.target.host.name);
        let number = |name| variables.get(name).parse::<u64>().ok().filter(|&limit| limit > 0);
        let seconds = number(SETTING)
            .or(number("expire_logs_days").map(|days| days.saturating_mul(24 * HOUR_SECONDS)));
        let limit = match service {
            Service::Rds | Service::Aurora => rds_limit(client).await?,
            Service::Azure => Limit::Seconds(seconds.unwrap_or(0)),
            // The instance's own retention, which SQL does not show, may be shorter.
            Service::CloudSql => {
                seconds.filter(|&it| !is_enough(it)).map_or(Limit::Unknown, Limit::Seconds)
            }
            _ if variables.get("binlog_expire_logs_auto_purge") == "OFF" => Limit::None,
            _ => seconds.map_or(Limit::None, Limit::Seconds),
        };
        Ok(Self { service, limit })
    }

    fn seconds(&self) -> Option<u64> {
        if let Limit::Seconds(seconds) = self.limit { Some(seconds) } else { None }
    }

    pub fn log_use(&self) -> LogUse {
        let is_rds = matches!(self.service, Service::Rds | Service::Aurora);
        let name = [
            "the connector is behind by",
            if is_rds { RDS_SETTING } else { SETTING },
            "its binlog",
        ];
        let expiry =
            self.seconds().map(|limit_seconds| Expiry { limit_seconds, used_seconds: None, name });
        LogUse { expiry, ..LogUse::default() }
    }

    /// What follows "the binlog".
    pub fn line(&self) -> String {
        match self.limit {
            Limit::Seconds(0) => "is purged as soon as the service has no use for it".to_owned(),
            Limit::Seconds(seconds) => {
                format!("is kept for {}", HumanDuration(Duration::from_secs(seconds)))
            }
            Limit::None => "does not expire".to_owned(),
            Limit::Unknown => "is kept for an unknown time".to_owned(),
        }
    }

    pub fn to_json(&self) -> Value {
        json!({"retention_seconds": self.seconds(), "retention_known": !matches!(self.limit, Limit::Unknown)})
    }

    pub fn finding(&self, account: &str) -> Finding {
        let detail = match self.limit {
            Limit::Seconds(seconds) if is_enough(seconds) => {
                let days = seconds / HOUR_SECONDS / 24;
                return Finding::pass(
                    Subject::Retention,
                    format!("the binlog is kept for {days} days"),
                );
            }
            Limit::None => return Finding::pass(Subject::Retention, "the binlog does not expire"),
            Limit::Seconds(seconds @ 1..) => format!("is kept for {seconds} s"),
            _ => self.line(),
        };
        let raise = match self.service {
            Service::Rds | Service::Aurora => format!(
                "as the master user, run `CALL mysql.rds_set_configuration('{RDS_SETTING}', 168)`"
            ),
            Service::CloudSql => format!(
                "have the instance keep its transaction logs for 7 days, and {}",
                self.service.set(SETTING, "604800")
            ),
            service => service.set(SETTING, "604800"),
        };
        let remedy = match (self.limit, self.service) {
            (Limit::Unknown, Service::Rds | Service::Aurora) => {
                format!("{raise}, and then: GRANT SELECT ON mysql.rds_configuration TO {account}")
            }
            _ => raise,
        };
        let detail = format!(
            "the binlog {detail}, and a connector that is stopped for longer has to start afresh"
        );
        Finding::warn(Subject::Retention, detail, remedy)
    }
}

fn is_enough(seconds: u64) -> bool {
    seconds >= RETENTION_ADVISED_HOURS * HOUR_SECONDS
}

/// RDS purges by a setting of its own, whatever the server's variable says.
async fn rds_limit(client: &mut Client) -> QueryResult<Limit> {
    let hours = format!("SELECT value FROM mysql.rds_configuration WHERE name = '{RDS_SETTING}'");
    Ok(match client.rows::<Option<u64>>(&hours).await {
        Err(error) if error.answer().is_some() => Limit::Unknown,
        rows => rows?.pop().map_or(Limit::Unknown, |hours| {
            Limit::Seconds(hours.unwrap_or(0).saturating_mul(HOUR_SECONDS))
        }),
    })
}
