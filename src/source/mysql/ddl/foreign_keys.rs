//! Reads the foreign keys' rules from the server's own text of a table.

use std::collections::HashMap;

use super::tokens::{Token, Tokens};

/// By constraint: `CASCADE` or `SET NULL` for a delete and for an update, or else nothing.
pub(crate) fn rules(create_table: &str) -> HashMap<String, [&'static str; 2]> {
    let (mut tokens, mut rules, mut name) =
        (Tokens::new(create_table, 0), HashMap::new(), String::new());
    while let Some(token) = tokens.next() {
        if token.is("CONSTRAINT") {
            name = tokens.next().as_ref().and_then(Token::as_name).unwrap_or_default().to_owned();
            rules.insert(name.clone(), [""; 2]);
        } else if token.is("ON")
            && let Some(write) = tokens.take_if(|write| write.is_any(&["DELETE", "UPDATE"]))
            && let Some(action) = tokens.take_if(|action| action.is_any(&["CASCADE", "SET"]))
            && let Some(rule) = rules.get_mut(&name)
        {
            rule[usize::from(write.is("UPDATE"))] =
                if action.is("SET") { "SET NULL" } else { "CASCADE" };
        }
    }
    rules
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_constraint_has_its_own_rules() {
        let rules = super::rules(
            "CREATE TABLE `t` (`a` timestamp ON UPDATE current_timestamp() COMMENT 'ON DELETE CASCADE',
             CONSTRAINT `x` FOREIGN KEY (`a`) REFERENCES `p` (`id`) ON DELETE SET NULL ON UPDATE CASCADE,
             CONSTRAINT `y` FOREIGN KEY (`a`) REFERENCES `p` (`id`) ON DELETE NO ACTION)",
        );
        assert_eq!((rules["x"], rules["y"]), (["SET NULL", "CASCADE"], ["", ""]));
    }
}
