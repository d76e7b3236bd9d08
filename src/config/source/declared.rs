//! The settings that are declared for every database: the login, and which tables to capture.

use crate::config::schema::settings;

settings! {
    LOGIN:
    "Database" {
        HOSTNAME = "database.hostname": Text, Required,
            "The server's host name or address; or [several](failover.md#several-hosts), of which the primary is used";
        USER = "database.user": Text, Required, "A user that may replicate and read the tables";
        PASSWORD = "database.password": Secret, Unset, "The user's password";
    }
}

settings! {
    TABLE_LISTS:
    "Tables" {
        SCHEMA_INCLUDE = "schema.include.list" | "schema.whitelist": Patterns, Unset,
            "Capture only the schemas that match";
        SCHEMA_EXCLUDE = "schema.exclude.list" | "schema.blacklist": Patterns, Unset,
            "Capture all but the schemas that match";
        TABLE_INCLUDE = "table.include.list" | "table.whitelist": Patterns, Unset,
            "Capture only the tables whose `schema.table` matches";
        TABLE_EXCLUDE = "table.exclude.list" | "table.blacklist": Patterns, Unset,
            "Capture all but the tables whose `schema.table` matches";
    }
}
