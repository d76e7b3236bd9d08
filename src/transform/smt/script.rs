//! Debezium's scripted `Filter` and `ContentBasedRouter`.
//!
//! An expression is followed while planning. What does not depend on the row is settled then, and
//! each test that does becomes a question to the [`Evaluator`], so a row costs only those tests.

use serde_json::Value;

use super::operators::{self, boolean, literal};
use crate::config::{Comparison, Formula, Language, Method, NullHandling, Script, Variable};
use crate::model::Halt;
use crate::transform::{Evaluator, Kind, Node, Schema, Template};

/// What a part of an expression gives.
#[derive(Clone)]
enum Term {
    Value(Node),
    /// A null that `?.` has met, which skips the field or call after it.
    Skipped,
    /// JavaScript's `undefined`.
    Missing,
    Headers,
    Header(Node),
    Schema(Schema),
    /// A schema's description of a field.
    Field(Schema),
}

impl Term {
    fn is_undefined(&self) -> bool {
        matches!(self, Self::Skipped | Self::Missing)
    }
}

struct Run<'a> {
    script: &'a Script,
    template: &'a Template,
    evaluator: &'a mut dyn Evaluator,
}

pub(crate) fn filter(
    script: &Script,
    template: Template,
    evaluator: &mut dyn Evaluator,
) -> Result<Option<Template>, Halt> {
    apply(script, template, evaluator, |result, template, evaluator| {
        let is_boolean = matches!(result.schema().kind, Kind::Boolean);
        let keeps = if is_boolean { evaluator.evaluate(&result)?.as_bool() } else { None };
        let keeps = keeps.ok_or_else(|| unfit("its condition is neither true nor false"))?;
        Ok(keeps.then_some(template))
    })
}

pub(crate) fn route(
    script: &Script,
    template: Template,
    evaluator: &mut dyn Evaluator,
) -> Result<Option<Template>, Halt> {
    apply(script, template, evaluator, |result, template, evaluator| {
        match (evaluator.evaluate(&result)?, result.schema().kind) {
            (Value::Null, _) => Ok(Some(template)),
            (Value::String(topic), Kind::String) => Ok(Some(Template { topic, ..template })),
            _ => Err(unfit("its expression gives neither a string nor null")),
        }
    })
}

fn apply(
    script: &Script,
    template: Template,
    evaluator: &mut dyn Evaluator,
    finish: impl FnOnce(Node, Template, &mut dyn Evaluator) -> Result<Option<Template>, Halt>,
) -> Result<Option<Template>, Halt> {
    if let Some(topics) = &script.topics
        && !topics.matches(&template.topic)?
    {
        return Ok(Some(template));
    } else if script.nulls != NullHandling::Evaluate
        && evaluator.is_null(template.value.as_ref())?
    {
        return Ok((script.nulls == NullHandling::Keep).then_some(template));
    }
    let result = Run { script, template: &template, evaluator }.value(&script.formula)?;
    finish(result, template, evaluator)
}

fn unfit(cause: impl Into<String>) -> Halt {
    Halt::bad_config(cause, "correct the expression, or keep it off such records with topic.regex")
}

fn of_null(what: &str) -> Halt {
    let remedy = "test for null or for the operation first, or write ?. in place of the dot";
    Halt::bad_config(format!("its expression takes {what} of a null"), remedy)
}

fn null() -> Node {
    literal(&Value::Null)
}

impl Run<'_> {
    fn is_groovy(&self) -> bool {
        self.script.language == Language::Groovy
    }

    /// What a step gives that `?.` has skipped. JavaScript skips the rest of the chain too.
    fn skipped(&self) -> Term {
        if self.is_groovy() { Term::Value(null()) } else { Term::Skipped }
    }

    fn value(&mut self, formula: &Formula) -> Result<Node, Halt> {
        Ok(into_node(self.term(formula)?))
    }

    fn holds(&mut self, formula: &Formula) -> Result<bool, Halt> {
        let value = self.value(formula)?;
        self.is_true(value)
    }

    fn is_true(&mut self, value: Node) -> Result<bool, Halt> {
        Ok(self.evaluator.evaluate(&operators::truth(value).map_err(unfit)?)? == true)
    }

    fn term(&mut self, formula: &Formula) -> Result<Term, Halt> {
        let node = match formula {
            Formula::Literal(value) => literal(value),
            Formula::Variable(variable) => return Ok(self.variable(*variable)),
            Formula::Member(target, name) => {
                let target = self.term(target)?;
                return self.member(target, name);
            }
            Formula::UnlessNull(target) => {
                let target = self.term(target)?;
                return Ok(if self.is_null(&target)? { Term::Skipped } else { target });
            }
            Formula::Call(target, method, argument) => {
                return self.call(target, *method, argument.as_deref());
            }
            Formula::Matches { text, pattern, takes_null } => match self.term(text)? {
                Term::Skipped if !takes_null => return Ok(self.skipped()),
                text if !takes_null && self.is_null(&text)? => return Err(of_null("a match")),
                text => operators::matches(into_node(text), pattern).map_err(unfit)?,
            },
            Formula::Not(part) => boolean(!self.holds(part)?),
            Formula::And(parts) => return self.unless_settled(parts, false),
            Formula::Or(parts) => return self.unless_settled(parts, true),
            Formula::Choice(parts) => {
                let chosen = if self.holds(&parts[0])? { &parts[1] } else { &parts[2] };
                return self.term(chosen);
            }
            Formula::Compare(comparison, parts) => self.compare(*comparison, parts)?,
            Formula::Identical(parts) => match [self.term(&parts[0])?, self.term(&parts[1])?] {
                [left, right] if left.is_undefined() != right.is_undefined() => boolean(false),
                [left, right] => {
                    operators::compare(Comparison::Equal, into_node(left), into_node(right))
                        .map_err(unfit)?
                }
            },
            Formula::OneOf(item, items) => match self.term(item)? {
                item if item.is_undefined() => boolean(false),
                item => operators::one_of(into_node(item), items).map_err(unfit)?,
            },
            Formula::Join(parts) => {
                let mut side = |part| {
                    let term = self.term(part)?;
                    let is_undefined = term.is_undefined();
                    Ok::<_, Halt>(if is_undefined {
                        Node::text("undefined")
                    } else {
                        into_node(term)
                    })
                };
                operators::join(side(&parts[0])?, side(&parts[1])?).map_err(unfit)?
            }
            Formula::Remainder(parts) => {
                let (number, divisor) = (self.value(&parts[0])?, self.value(&parts[1])?);
                if self.evaluator.is_null(Some(&number))? {
                    return Err(of_null("the remainder"));
                }
                operators::remainder(number, divisor).map_err(unfit)?
            }
        };
        Ok(Term::Value(node))
    }

    fn variable(&self, variable: Variable) -> Term {
        let Template { key, value, topic, .. } = self.template;
        let node = |side: &Option<Node>| Term::Value(side.clone().unwrap_or_else(null));
        let schema = |side: &Option<Node>| {
            side.as_ref().map_or_else(|| Term::Value(null()), |node| Term::Schema(node.schema()))
        };
        match variable {
            Variable::Key => node(key),
            Variable::Value => node(value),
            Variable::KeySchema => schema(key),
            Variable::ValueSchema => schema(value),
            Variable::Topic => Term::Value(Node::text(topic)),
            Variable::Header => Term::Headers,
        }
    }

    fn is_null(&mut self, term: &Term) -> Result<bool, Halt> {
        match term {
            Term::Value(node) => self.evaluator.is_null(Some(node)),
            _ => Ok(term.is_undefined()),
        }
    }

    fn header(&self, name: &str) -> Option<Node> {
        self.template.headers.iter().rfind(|(other, _)| other == name).map(|it| it.1.clone())
    }

    fn member(&mut self, target: Term, name: &str) -> Result<Term, Halt> {
        let is_groovy = self.is_groovy();
        let found = match target {
            Term::Skipped => return Ok(self.skipped()),
            _ if self.is_null(&target)? => return Err(of_null(&format!("the field {name}"))),
            Term::Headers => {
                self.header(name).map(Term::Header).or(is_groovy.then(|| Term::Value(null())))
            }
            Term::Header(node) if name == "value" => Some(Term::Value(node)),
            Term::Header(node) if name == "schema" => Some(Term::Schema(node.schema())),
            Term::Schema(schema) if name == "name" => {
                Some(Term::Value(literal(&schema.name.into())))
            }
            Term::Value(node) if matches!(node.schema().kind, Kind::Struct(_)) => {
                node.field(name).map(Term::Value)
            }
            Term::Value(text) if name == "length" && !is_groovy => {
                Some(Term::Value(operators::call(text, Method::Length, None).map_err(unfit)?))
            }
            _ => {
                return Err(unfit(format!(
                    "its expression takes the field {name} of what is no struct"
                )));
            }
        };
        let missing = (!is_groovy).then_some(Term::Missing);
        found.or(missing).ok_or_else(|| unfit(format!("it has no field {name}")))
    }

    fn call(
        &mut self,
        target: &Formula,
        method: Method,
        argument: Option<&Formula>,
    ) -> Result<Term, Halt> {
        let target = self.term(target)?;
        if let Term::Skipped = target {
            return Ok(self.skipped());
        }
        // Groovy's null has these two.
        let takes_null = self.is_groovy() && matches!(method, Method::Equals | Method::ToString);
        if !takes_null && self.is_null(&target)? {
            return Err(of_null("a method"));
        }
        let argument = argument.map(|argument| self.value(argument)).transpose()?;
        let mut name = || {
            let name = self.evaluator.evaluate(argument.as_ref().unwrap_or(&null()))?;
            Ok::<_, Halt>(name.as_str().unwrap_or_default().to_owned())
        };
        Ok(match (target, method) {
            (Term::Headers, Method::ContainsKey) => {
                let name = name()?;
                Term::Value(boolean(self.header(&name).is_some()))
            }
            (Term::Value(node) | Term::Header(node), Method::Schema) => Term::Schema(node.schema()),
            (Term::Field(schema), Method::Schema) => Term::Schema(schema),
            (Term::Schema(schema), Method::Name) => Term::Value(literal(&schema.name.into())),
            (Term::Schema(Schema { kind: Kind::Struct(fields), .. }), Method::Field) => {
                let name = name()?;
                let field = fields.into_iter().find(|(other, _)| *other == name);
                field.map_or_else(|| Term::Value(null()), |(_, schema)| Term::Field(schema))
            }
            (target, _) => {
                Term::Value(operators::call(into_node(target), method, argument).map_err(unfit)?)
            }
        })
    }

    /// `&&` or `||`, which is settled if its left side's truth is `settling`. Groovy's give a
    /// boolean, and JavaScript's one of their sides.
    fn unless_settled(
        &mut self,
        [left, right]: &[Formula; 2],
        settling: bool,
    ) -> Result<Term, Halt> {
        let left = self.term(left)?;
        Ok(match (self.is_true(into_node(left.clone()))? == settling, self.is_groovy()) {
            (true, true) => Term::Value(boolean(settling)),
            (false, true) => Term::Value(boolean(self.holds(right)?)),
            (true, false) => left,
            (false, false) => self.term(right)?,
        })
    }

    fn compare(&mut self, comparison: Comparison, parts: &[Formula; 2]) -> Result<Node, Halt> {
        let terms = [self.term(&parts[0])?, self.term(&parts[1])?];
        let is_equality = matches!(comparison, Comparison::Equal | Comparison::Unequal);
        let is_undefined = terms.iter().any(Term::is_undefined);
        let [mut left, mut right] = terms.map(into_node);
        // Groovy's null is less than anything, as that of `operators::compare` is. JavaScript's is zero.
        if !self.is_groovy() && !is_equality {
            if is_undefined {
                return Ok(boolean(false));
            }
            let has_text = [&left, &right]
                .iter()
                .any(|it| !it.is_null() && matches!(it.schema().kind, Kind::String));
            for side in [&mut left, &mut right] {
                match self.evaluator.is_null(Some(side))? {
                    true if has_text => return Err(of_null("the order")),
                    true => *side = literal(&0.into()),
                    false => {}
                }
            }
        }
        operators::compare(comparison, left, right).map_err(unfit)
    }
}

fn into_node(term: Term) -> Node {
    match term {
        Term::Value(node) => node,
        Term::Skipped | Term::Missing => null(),
        _ => opaque(),
    }
}

/// Stands for what is no value, and can only be told from null.
fn opaque() -> Node {
    Node::group("", None, Vec::<(String, Node)>::new())
}
