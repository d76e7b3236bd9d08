//! The settings that decide how columns' values are written. Every connector class accepts all.

use super::converters::ColumnConverter;
use super::fields::{FieldRules, field_settings};
use super::mysql::{MYSQL_TYPE_SETTINGS, MysqlModes, ZeroDateMode};
use crate::config::schema::{Reader, Setting, choices, settings};

choices! {
    pub(crate) enum DecimalMode {
        Precise = "precise",
        Double = "double",
        String = "string",
    }
    pub(crate) enum TimeMode {
        Adaptive = "adaptive",
        AdaptiveTimeMicroseconds = "adaptive_time_microseconds",
        Connect = "connect",
        IsoString = "isostring",
        Microseconds = "microseconds",
        Nanoseconds = "nanoseconds",
    }
    pub(crate) enum IntervalMode {
        Numeric = "numeric",
        String = "string",
    }
    pub(crate) enum BinaryMode {
        Bytes = "bytes",
        Base64 = "base64",
        Base64UrlSafe = "base64-url-safe",
        Hex = "hex",
    }
    pub(crate) enum HstoreMode {
        Json = "json",
        Map = "map",
    }
    pub(crate) enum ArrayMode {
        Array = "array",
        String = "string",
    }
    pub(crate) enum VarbitMode {
        Exact = "exact",
        Number = "number",
        String = "string",
    }
}

settings! {
    COMMON_TYPE_SETTINGS:
    "Records" {
        DECIMAL_MODE = "decimal.handling.mode": OneOf(DecimalMode::SPELLINGS), Value("precise"),
            "How decimals and `money` are written";
        MONEY_DIGITS = "money.fraction.digits": Integer(0, 18), Unset,
            "The decimal places of the currency that `money` columns hold; if unset, those of the database's `lc_monetary`";
        TIME_MODE = "time.precision.mode": OneOf(TimeMode::SPELLINGS), Value("adaptive"),
            "How dates and times are written";
        INTERVAL_MODE = "interval.handling.mode": OneOf(IntervalMode::SPELLINGS), Value("numeric"),
            "How `interval` is written";
        BINARY_MODE = "binary.handling.mode": OneOf(BinaryMode::SPELLINGS), Value("bytes"),
            "How bytes are written";
        HSTORE_MODE = "hstore.handling.mode": OneOf(HstoreMode::SPELLINGS), Value("json"),
            "How `hstore` is written";
        ARRAY_MODE = "array.handling.mode": OneOf(ArrayMode::SPELLINGS), Value("array"),
            "How arrays are written; `string` keeps PostgreSQL's text, and with it any dimensions and bounds";
        VARBIT_MODE = "varbit.handling.mode": OneOf(VarbitMode::SPELLINGS), Value("exact"),
            "How `varbit` is written; `number` drops leading zeros as Debezium does, `exact` is the same but halts at one, and `string` keeps the text";
    }
}

pub(crate) fn type_settings() -> Vec<&'static Setting> {
    [COMMON_TYPE_SETTINGS, MYSQL_TYPE_SETTINGS, &field_settings()].concat()
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TypeModes {
    pub decimal: DecimalMode,
    /// `None` leaves it to the database.
    pub money_digits: Option<u8>,
    pub time: TimeMode,
    pub interval: IntervalMode,
    pub binary: BinaryMode,
    pub hstore: HstoreMode,
    pub array: ArrayMode,
    pub varbit: VarbitMode,
    pub mysql: MysqlModes,
}

impl TypeModes {
    pub fn read(reader: &mut Reader, fields: &FieldRules) -> Self {
        let has_fallbacks =
            fields.converters.iter().any(|it| matches!(it, ColumnConverter::ZeroDates(_)));
        Self {
            decimal: reader.choice(DECIMAL_MODE),
            money_digits: reader.optional(MONEY_DIGITS).and_then(|it| it.parse().ok()),
            time: reader.choice(TIME_MODE),
            interval: reader.choice(INTERVAL_MODE),
            binary: reader.choice(BINARY_MODE),
            hstore: reader.choice(HSTORE_MODE),
            array: reader.choice(ARRAY_MODE),
            varbit: reader.choice(VARBIT_MODE),
            mysql: MysqlModes::read(reader, has_fallbacks),
        }
    }

    pub fn nulls_zero_dates(&self) -> bool {
        self.mysql.zero_dates == ZeroDateMode::Null
    }
}
