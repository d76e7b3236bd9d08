//! The settings that are declared for every database: the login, and which tables to capture.

use crate::config::schema::{choices, settings};

choices! {
    pub(super) enum ConnectionFactory {
        AwsIam = "io.debezium.connector.postgresql.connection.PostgresAwsIamConnectionFactory",
    }
    pub(super) enum NamingStrategy {
        Schema = "io.debezium.schema.SchemaTopicNamingStrategy",
        Default = "io.debezium.schema.DefaultTopicNamingStrategy",
        SchemaUnicode = "io.debezium.schema.SchemaUnicodeTopicNamingStrategy",
        DefaultUnicode = "io.debezium.schema.DefaultUnicodeTopicNamingStrategy",
    }
}

settings! {
    LOGIN:
    "Database" {
        HOSTNAME = "database.hostname": Text, Required,
            "The server's host name or address; or [several](../failover.md#several-hosts), of which the primary is used";
        USER = "database.user": Text, Required, "A user that may replicate and read the tables";
        PASSWORD = "database.password": Secret, Unset, "The user's password";
        WRAPPER_PLUGINS = "database.wrapperPlugins" | "driver.wrapperPlugins": List, Unset,
            "With `iam`, log in to RDS or Aurora with [IAM tokens](../managed.md#iam-logins)";
        CONNECTION_FACTORY = "database.connection.factory.class": OneOf(ConnectionFactory::SPELLINGS),
            Unset, "Another way to ask for IAM tokens";
        IAM_REGION = "database.iamRegion" | "driver.iamRegion": Text, Unset,
            "The region that tokens are signed for; if unset, that in the host's name, or else `AWS_REGION`";
        IAM_HOST = "database.iamHost" | "driver.iamHost": Text, Unset,
            "The endpoint that tokens are signed for, if `database.hostname` is an alias or a tunnel";
        IAM_PORT = "database.iamDefaultPort" | "driver.iamDefaultPort": Integer(1, 65535), Unset,
            "That endpoint's port, if another is dialled";
        INITIAL_STATEMENTS = "database.initial.statements": Text, Unset,
            "[Statements](debezium.md#writes-to-the-source) to run on each new connection, with `;` between them and `;;` for a semicolon";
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
        IGNORE_BUILTIN = "table.ignore.builtin": Boolean, Value("true"),
            "Leave out PostGIS's `spatial_ref_sys`, and the databases `mysql` and `sys`, whatever the lists say";
        NAMING_STRATEGY = "topic.naming.strategy": OneOf(NamingStrategy::SPELLINGS), Unset,
            "The first is PostgreSQL's default and the second MySQL's; the other one leaves the schema or database out of a topic's name. The last two escape `_` and illegal characters";
    }
}
