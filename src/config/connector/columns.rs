//! The settings that leave columns out, conceal them, or make them the key.

use super::declared;
use crate::config::schema::{Choice, Reader, Secret, choices, main_names};
use crate::config::syntax::pattern::{Pattern, compile_patterns};
use crate::config::syntax::pattern_list::{NameFilter, PatternList};
use crate::model::{Column, Halt, Table, TableName};

const MASK_CHARACTERS_MAX: usize = 65_536;

choices! {
    pub(crate) enum HashAlgorithm {
        Md5 = "MD5",
        Sha1 = "SHA-1" | "SHA1" | "SHA",
        Sha224 = "SHA-224" | "SHA224",
        Sha256 = "SHA-256" | "SHA256",
        Sha384 = "SHA-384" | "SHA384",
        Sha512 = "SHA-512" | "SHA512",
        Sha512Cut224 = "SHA-512/224",
        Sha512Cut256 = "SHA-512/256",
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ColumnRules {
    filter: NameFilter,
    unprotected: Vec<Pattern>,
    /// `table.exclude.list`. It stays with a table that is renamed or copied, as masks do.
    pub(super) excluded_tables: PatternList,
    /// Those that conceal more come first.
    treatments: Vec<(Treatment, Vec<Pattern>)>,
    /// A pattern for tables, and one for each of their key's columns.
    keys: Vec<(Pattern, Vec<Pattern>)>,
}

#[derive(Clone, Debug)]
pub(crate) enum Treatment {
    Mask { characters: usize },
    Hash(Hashing),
    Truncate { characters: usize },
}

#[derive(Clone, Debug)]
pub(crate) struct Hashing {
    pub algorithm: HashAlgorithm,
    pub salt: Secret,
    /// The first version hashes Java's serialized form of a string, and the second its UTF-8.
    pub serializes: bool,
}

impl ColumnRules {
    pub(super) fn read(reader: &mut Reader) -> Self {
        let mut treatments = Vec::new();
        for prefix in ["column.mask.", "column.truncate."] {
            for (rest, list) in reader.family(prefix) {
                let key = format!("{prefix}{rest}");
                match parse_treatment(&key).and_then(|it| Ok((it, compile_patterns(&list)?))) {
                    Ok(rule) => treatments.push(rule),
                    Err(fault) => reader.errors.push(format!("{} {fault}", without_salt(&key))),
                }
            }
        }
        treatments.sort_by_key(|(treatment, _)| match *treatment {
            Treatment::Mask { .. } => (0, 0),
            Treatment::Hash(_) => (1, 0),
            Treatment::Truncate { characters } => (2, characters),
        });
        let keys = parse_keys(&reader.text(declared::KEY_COLUMNS));
        let keys = reader.accept(declared::KEY_COLUMNS, keys).unwrap_or_default();
        let filter = reader.filter(declared::COLUMN_INCLUDE, declared::COLUMN_EXCLUDE);
        let unprotected = reader.patterns(declared::UNPROTECTED);
        Self { filter, unprotected, excluded_tables: PatternList::default(), treatments, keys }
    }

    /// Whether the settings let a column of this name through.
    pub fn includes_name(&self, table: &TableName, column: &str) -> bool {
        self.filter.admits(&format!("{table}.{column}"))
    }

    pub fn includes(&self, table: &TableName, column: &Column) -> bool {
        self.includes_name(table, &column.name)
            && column
                .inherited
                .as_ref()
                .is_none_or(|it| it.is_certain && !self.excludes(&it.origin))
    }

    pub fn treatment(&self, table: &TableName, column: &Column) -> Option<&Treatment> {
        let own = format!("{table}.{}", column.name);
        let names = [&own].into_iter().chain(column.inherited.as_ref().map(|it| &it.origin));
        let index = names.filter_map(|name| self.treatment_index(name)).min()?;
        self.treatments.get(index).map(|(treatment, _)| treatment)
    }

    fn excludes(&self, name: &str) -> bool {
        self.filter.exclude.candidates(name).any(|pattern| pattern.may_match(name))
    }

    fn treatment_index(&self, name: &str) -> Option<usize> {
        let names = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.may_match(name));
        self.treatments.iter().position(|(_, patterns)| names(patterns))
    }

    /// The rank of the rule that excludes, masks or cuts `schema.table.column`. Lower hides more.
    pub fn protection(&self, name: &str) -> Option<usize> {
        self.excludes(name).then_some(0).or_else(|| Some(self.treatment_index(name)? + 1))
    }

    pub fn protects_any(&self) -> bool {
        self.excludes_any_table() || self.protective_patterns().next().is_some()
    }

    pub fn excludes_any_table(&self) -> bool {
        !self.excluded_tables.is_empty()
    }

    pub fn excludes_table(&self, table: &TableName) -> bool {
        let name = table.to_string();
        self.excluded_tables.candidates(&name).any(|pattern| pattern.may_match(&name))
    }

    /// The patterns that exclude, mask or cut columns, each with the name of its setting.
    pub(super) fn protective_patterns(&self) -> impl Iterator<Item = (&'static str, &Pattern)> {
        let treated = self.treatments.iter().flat_map(|(treatment, patterns)| {
            let setting = match treatment {
                Treatment::Truncate { .. } => "column.truncate.*",
                Treatment::Mask { .. } | Treatment::Hash(_) => "column.mask.*",
            };
            patterns.iter().map(move |pattern| (setting, pattern))
        });
        self.filter.exclude.iter().map(|it| (declared::COLUMN_EXCLUDE.name, it)).chain(treated)
    }

    /// The name of a setting that hides columns, in whole or in part.
    pub(super) fn hiding_setting(&self) -> Option<&'static str> {
        let listed = (!self.filter.include.is_empty()).then_some(declared::COLUMN_INCLUDE.name);
        listed.or(self.protective_patterns().next().map(|(setting, _)| setting))
    }

    /// Whether `column.unprotected.list` says that no mask or exclusion is meant for this column.
    pub fn is_unprotected(&self, name: &str) -> bool {
        self.unprotected.iter().any(|pattern| pattern.matches_text(name))
    }

    /// Fails if a pattern is too costly to match with the name of the table or of a column.
    pub fn check_decidable(&self, table: &Table) -> Result<(), Halt> {
        let table_name = table.name.to_string();
        let of_column = |column: &Column| {
            let name = format!("{table_name}.{}", column.name);
            let mut patterns =
                self.protective_patterns().map(|it| it.1).chain(self.filter.include.iter());
            let mut of_keys = self.keys.iter().flat_map(|(_, columns)| columns);
            (patterns.find_map(|pattern| pattern.undecided(&name)))
                .or_else(|| of_keys.find_map(|pattern| pattern.undecided(&column.name)))
        };
        let undecided = self.keys.iter().find_map(|(tables, _)| tables.undecided(&table_name));
        match undecided.or_else(|| table.columns.iter().find_map(of_column)) {
            Some(it) => Err(Halt::bad_config(it.cause, it.remedy)),
            None => Ok(()),
        }
    }

    /// The columns of the records' key: those that are configured, or else the table's own key.
    pub fn key(&self, table: &Table) -> Vec<usize> {
        let mut key = Vec::new();
        let rules = self.keys.iter().filter(|(tables, _)| tables.matches(&table.name));
        for pattern in rules.flat_map(|(_, columns)| columns) {
            for (index, column) in table.columns.iter().enumerate() {
                if pattern.matches_text(&column.name) && !key.contains(&index) {
                    key.push(index);
                }
            }
        }
        if key.is_empty() { table.key.clone() } else { key }
    }
}

/// Hides the salt in a setting's key, as whoever has it can test guesses against the hashes.
pub(super) fn without_salt(key: &str) -> String {
    let start = key.to_ascii_lowercase().find("salt");
    start.map_or_else(|| key.to_owned(), |start| format!("{}salt.<salt>", &key[..start]))
}

fn parse_treatment(key: &str) -> Result<Treatment, String> {
    let count = |prefix| key.strip_prefix(prefix)?.strip_suffix(".chars")?.parse().ok();
    if let Some(characters) = count("column.truncate.to.") {
        return Ok(Treatment::Truncate { characters });
    }
    if let Some(characters @ ..=MASK_CHARACTERS_MAX) = count("column.mask.with.") {
        return Ok(Treatment::Mask { characters });
    }
    let hash = key.strip_prefix("column.mask.hash.").and_then(|it| it.split_once(".with.salt."));
    let Some((name, salt)) = hash.filter(|(_, salt)| !salt.is_empty()) else {
        let forms = [declared::MASK, declared::HASH, declared::HASH_V2, declared::TRUNCATE];
        return Err(format!("must be of the form {}", forms.map(|form| form.name).join(" or ")));
    };
    let serializes = !name.starts_with("v2.");
    let name = name.strip_prefix("v2.").or(name.strip_prefix("v1.")).unwrap_or(name);
    let algorithm = HashAlgorithm::parse(name).ok_or_else(|| {
        let names = main_names(HashAlgorithm::SPELLINGS).join(" or ");
        format!("names an algorithm that is not supported; use {names}")
    })?;
    Ok(Treatment::Hash(Hashing { algorithm, salt: Secret::new(salt), serializes }))
}

fn parse_keys(text: &str) -> Result<Vec<(Pattern, Vec<Pattern>)>, String> {
    const FORM: &str = "must be of the form schema.table:column,column;schema.table:column";
    let rules = text.split(';').map(str::trim).filter(|rule| !rule.is_empty());
    let parse = |rule: &str| {
        let (tables, columns) = rule.rsplit_once(':').ok_or(FORM)?;
        match (compile_patterns(tables)?.as_slice(), compile_patterns(columns)?) {
            ([tables], columns) if !columns.is_empty() => Ok((tables.clone(), columns)),
            _ => Err(FORM.to_owned()),
        }
    };
    rules.map(parse).collect()
}
