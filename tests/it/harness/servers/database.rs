//! What a scenario needs of its server, so that one test can run on either database.

use super::session::Session;
use crate::harness::scenario::{Scenario, Server};

/// Makes two tests of each of these functions, which are generic over the [`Database`].
macro_rules! on_both {
    ($($test:ident),+ $(,)?) => {
        mod postgres {
            $(#[test] fn $test() { super::$test::<crate::harness::Cluster>() })+
        }
        mod mysql {
            $(#[test] fn $test() { super::$test::<crate::harness::Mysql>() })+
        }
    };
}

pub trait Database: Sized {
    const SERVER: Server;

    fn shared() -> Self;

    /// A private server with the usual settings.
    fn own() -> Self;

    fn port(&self) -> u16;

    /// Makes a database and a user of this name, and gives the settings that capture it.
    fn create(&self, name: &str, password: &str) -> Vec<(&'static str, String)>;

    /// Reports nothing, as failing here would hide the test's result.
    fn remove(&self, name: &str);

    fn connect_as_owner(&self, name: &str) -> Session;

    /// Where the tables of the database of this name are, unless they say otherwise.
    fn schema(name: &str) -> &str;

    /// A position past everything that has been committed so far.
    fn end_of_log(scenario: &Scenario<Self>) -> String;

    /// Whether the connector has committed everything before `position` to Kafka.
    fn has_passed(scenario: &Scenario<Self>, position: &str) -> bool;

    /// The one of the two that is for this database.
    fn dialect<T>(postgres: T, mysql: T) -> T {
        if matches!(Self::SERVER, Server::Mysql) { mysql } else { postgres }
    }

    /// Something to select from, whose column `g` has each of these numbers.
    fn series(first: i64, last: i64) -> String;
}
