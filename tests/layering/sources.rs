//! Reads Rust files into what the rules need: the paths, names and strings in each, and which of
//! those are only in test code.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

const DEFINITIONS: &[&str] = &["const", "enum", "fn", "static", "struct", "trait", "type"];
/// More re-exports of one name than this, in a row, are taken for a loop.
const REEXPORTS_MAX: usize = 8;

/// The files, by their module's path, such as `crate::engine::window`.
pub struct Sources(pub BTreeMap<String, File>);

pub struct File {
    /// Relative to `src/`.
    pub name: String,
    /// What a release build compiles. It is empty if the file itself is test code.
    pub product: Code,
    pub with_tests: Code,
}

#[derive(Default)]
pub struct Code {
    /// Every path that is imported or written out. The crate's own start with `crate`.
    pub paths: BTreeSet<String>,
    /// Every identifier and literal.
    pub words: BTreeSet<String>,
    /// Paths by the name that they are imported as.
    imports: BTreeMap<String, String>,
    /// The modules that are imported with `*`.
    globs: Vec<String>,
    definitions: BTreeSet<String>,
}

impl Sources {
    pub fn of_this_crate() -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let read = |path: &PathBuf| {
            let name = path.strip_prefix(&root).unwrap().display().to_string();
            (name, fs::read_to_string(path).unwrap())
        };
        let sources = Self::of(&rust_files(&root).iter().map(read).collect::<Vec<_>>());
        assert!(!sources.0["crate::model"].product.paths.is_empty(), "the reader finds nothing");
        sources
    }

    /// Takes the name and the text of each file.
    pub fn of(texts: &[(impl AsRef<str>, impl AsRef<str>)]) -> Self {
        let texts = texts.iter().map(|(name, text)| (module_of(name.as_ref()), (name, text)));
        let texts: BTreeMap<_, _> = texts.collect();
        let modules: BTreeSet<_> = texts.keys().cloned().collect();
        let (mut files, mut test_modules) = (BTreeMap::new(), Vec::<String>::new());
        // A module comes before those within it.
        for (module, (name, text)) in texts {
            let tokens: TokenStream = text.as_ref().parse().unwrap();
            let read = |tokens| Code::read(tokens, &module, &modules);
            let mut product = Code::default();
            if !test_modules.iter().any(|tests| is_within(&module, tests)) {
                let mut declared = Vec::new();
                product = read(without_tests(tokens.clone(), &mut declared));
                test_modules.extend(declared.iter().map(|name| format!("{module}::{name}")));
            }
            let file = File { name: name.as_ref().into(), product, with_tests: read(tokens) };
            files.insert(module, file);
        }
        Self(files)
    }

    /// The module of the file that defines what `path` names, behind any re-exports.
    pub fn home_of(&self, path: &str) -> Option<&str> {
        self.follow(path, REEXPORTS_MAX).map(|(module, _)| module)
    }

    /// Also says whether the definition was found there. That of a macro's output is not.
    fn follow(&self, path: &str, steps_left: usize) -> Option<(&str, bool)> {
        let (module, file) = self.0.iter().rfind(|(module, _)| is_within(path, module))?;
        let code = &file.product;
        let Some(rest) = path[module.len()..].strip_prefix("::") else {
            return Some((module, true));
        };
        let (name, tail) = split_first(rest);
        if code.definitions.contains(name) || steps_left == 0 {
            return Some((module, steps_left > 0));
        }
        if let Some(import) = code.imports.get(name) {
            return self.follow(&format!("{import}{tail}"), steps_left - 1);
        }
        let follow_glob = |glob| self.follow(&format!("{glob}::{rest}"), steps_left - 1);
        let found = code.globs.iter().filter_map(follow_glob).find(|(_, is_defined)| *is_defined);
        found.or(Some((module, false)))
    }

    /// The modules whose items this code uses, each with the path that it uses.
    pub fn modules_used_by(&self, code: &Code) -> Vec<(&str, String)> {
        // A name in lower case may be a variable's.
        let names = code.words.iter().filter(|word| {
            word.starts_with(char::is_uppercase)
                && !code.definitions.contains(*word)
                && !code.imports.contains_key(*word)
        });
        let globbed =
            names.flat_map(|name| code.globs.iter().map(move |glob| format!("{glob}::{name}")));
        let paths = code.paths.iter().cloned().chain(globbed);
        paths.filter_map(|path| Some((self.home_of(&path)?, path))).collect()
    }
}

impl Code {
    fn read(tokens: TokenStream, module: &str, modules: &BTreeSet<String>) -> Self {
        let mut reader = Reader { code: Self::default(), modules };
        reader.read(tokens, module, true);
        let mut code = reader.code;
        // After `use std::time`, `time::Instant` is `std::time::Instant`.
        let through_import = |path: &String| {
            let (first, tail) = split_first(path);
            code.imports.get(first).map(|import| format!("{import}{tail}"))
        };
        let resolved: Vec<_> = code.paths.iter().filter_map(through_import).collect();
        code.paths.extend(resolved);
        code
    }
}

struct Reader<'a> {
    code: Code,
    modules: &'a BTreeSet<String>,
}

impl Reader<'_> {
    fn read(&mut self, tokens: TokenStream, module: &str, is_top_level: bool) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let texts: Vec<_> = tokens.iter().map(text_of).collect();
        let texts: Vec<_> = texts.iter().map(String::as_str).collect();
        let mut at = 0;
        while at < tokens.len() {
            let mut length = 1;
            match (&tokens[at], &texts[at..]) {
                (token, _) if is_attribute(token, "doc") => {}
                (TokenTree::Group(group), _) => match texts[..at] {
                    [.., "mod", name] => {
                        self.read(group.stream(), &format!("{module}::{name}"), false);
                    }
                    _ => self.read(group.stream(), module, false),
                },
                (_, ["use", next, ..]) if *next != "<" => {
                    length = texts[at..].iter().take_while(|text| **text != ";").count();
                    self.import(&tokens[at + 1..at + length], Vec::new(), module);
                }
                (TokenTree::Ident(_), [first, ":", ":", ..]) => {
                    let mut segments = vec![(*first).to_owned()];
                    while let [":", ":", next, ..] = texts[at + length..]
                        && matches!(tokens[at + length + 2], TokenTree::Ident(_))
                    {
                        segments.push(next.to_owned());
                        length += 3;
                    }
                    self.add_path(&segments, module);
                }
                (_, [keyword, name, ..]) if is_top_level && DEFINITIONS.contains(keyword) => {
                    self.code.definitions.insert((*name).to_owned());
                }
                (TokenTree::Punct(_), _) => {}
                (_, _) => _ = self.code.words.insert(texts[at].to_owned()),
            }
            at += length;
        }
    }

    /// Reads the trees of a `use`, which continue `prefix`.
    fn import(&mut self, trees: &[TokenTree], prefix: Vec<String>, module: &str) {
        for tree in trees.split(|token| text_of(token) == ",").filter(|tree| !tree.is_empty()) {
            let texts = tree.iter().map(text_of).filter(|text| !matches!(&**text, ":" | ""));
            let mut segments: Vec<_> = prefix.iter().cloned().chain(texts).collect();
            if let Some(TokenTree::Group(group)) = tree.last() {
                self.import(&Vec::from_iter(group.stream()), segments, module);
                continue;
            }
            let end = segments.iter().position(|segment| segment == "as" || segment == "*");
            let ending = segments.split_off(end.unwrap_or(segments.len()));
            let path = self.add_path(&segments, module);
            let name = ending.last().map_or(path.rsplit(':').next().unwrap(), String::as_str);
            if name == "*" {
                self.code.globs.push(path);
            } else {
                self.code.words.insert(name.to_owned());
                self.code.imports.insert(name.to_owned(), path);
            }
        }
    }

    /// Gives it with `self`, `super` or a submodule at its start resolved against `module`.
    fn add_path(&mut self, segments: &[String], module: &str) -> String {
        let is_relative = matches!(&*segments[0], "self" | "super")
            || self.modules.contains(&format!("{module}::{}", segments[0]));
        let mut path: Vec<_> = module.split("::").filter(|_| is_relative).collect();
        for segment in segments {
            match segment.as_str() {
                "super" => _ = path.pop(),
                "self" => {}
                name => path.push(name),
            }
        }
        self.code.words.extend(segments.iter().cloned());
        self.code.paths.insert(path.join("::"));
        path.join("::")
    }
}

/// Leaves out what has `#[test]`, `#[cfg(test)]` or the like, and lists the modules among that.
fn without_tests(tokens: TokenStream, modules: &mut Vec<String>) -> TokenStream {
    let (mut kept, mut tokens) = (Vec::new(), tokens.into_iter());
    while let Some(token) = tokens.next() {
        match token {
            _ if marks_test_code(&token) => modules.extend(skip_item(&mut tokens)),
            TokenTree::Group(group) => {
                let inner = without_tests(group.stream(), modules);
                kept.push(proc_macro2::Group::new(group.delimiter(), inner).into());
            }
            token => kept.push(token),
        }
    }
    TokenStream::from_iter(kept)
}

fn marks_test_code(token: &TokenTree) -> bool {
    let is_for_tests = |text: String| {
        let is_in_tests = |word| matches!(word, "test" | "fuzzing");
        let text = text.replace(' ', "").replace("not(test)", "").replace("not(fuzzing)", "");
        !text.contains("not(any(") && text.split(['(', ',', ')']).any(is_in_tests)
    };
    is_attribute(token, "test") || is_attribute(token, "cfg") && is_for_tests(token.to_string())
}

/// Skips an item, a statement or a field. Gives its name if it is a module.
fn skip_item(tokens: &mut impl Iterator<Item = TokenTree>) -> Option<String> {
    let mut skipped: Vec<String> = Vec::new();
    for token in tokens {
        let text = text_of(&token);
        let is_item = skipped.iter().any(|word| word == "impl" || DEFINITIONS.contains(&&**word));
        let is_body = matches!(&token, TokenTree::Group(it) if it.delimiter() == Delimiter::Brace);
        if is_body || text == ";" || text == "," && !is_item {
            break;
        }
        skipped.push(text);
    }
    skipped.pop().filter(|_| skipped.last().is_some_and(|word| word == "mod"))
}

fn is_attribute(token: &TokenTree, name: &str) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Bracket
        && group.stream().into_iter().next().is_some_and(|first| text_of(&first) == name))
}

/// Empty for a group.
fn text_of(token: &TokenTree) -> String {
    if matches!(token, TokenTree::Group(_)) { String::new() } else { token.to_string() }
}

/// The first segment of a path, and the rest from its `::` on.
fn split_first(path: &str) -> (&str, &str) {
    path.split_at(path.find("::").unwrap_or(path.len()))
}

pub fn is_within(path: &str, module: &str) -> bool {
    path.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

fn module_of(file: &str) -> String {
    match file.trim_end_matches(".rs").trim_end_matches("/mod") {
        "lib" => "crate".into(),
        path => format!("crate::{}", path.replace('/', "::")),
    }
}

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| rust_files(&entry.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|extension| extension == "rs") => vec![path.into()],
        Err(_) => Vec::new(),
    }
}
