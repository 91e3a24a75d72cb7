//! Calls whose arguments are known only in part.

use super::{Evaluator, Failure, Result, Scope, Term, files::EXTERNAL, nodes::call, shapes::Form};
use crate::{
    expression::tree::{Function, Node},
    value::{Type, Value},
};

impl<'a> Evaluator<'a> {
    pub fn call(
        &mut self,
        function: &'static Function,
        arguments: &[Node],
        expand_last: bool,
        scope: &Scope<'a>,
    ) -> Result<Term<'a>> {
        if !expand_last {
            function.check_count(arguments.len()).map_err(|error| Failure::Refused(error.to_string()))?;
        }
        if matches!(function.name, "try" | "can") && !expand_last {
            return self.catching(function.name, arguments, scope);
        }
        let terms = self.each(arguments, scope)?;
        if EXTERNAL.iter().any(|external| external.name == function.name) {
            return self.external(function.name, &terms);
        }
        let build = |arguments| Node::Call { function, arguments, expand_last };
        match (function.name, &terms[..]) {
            // These convert elements to a common type, which the open ones have a say in.
            ("tolist" | "tomap", [open @ (Term::List(_) | Term::Object(_))]) => {
                let model = Term::of(build(vec![Node::Literal(open.sample())]))?;
                open.converted_like(model.value().unwrap_or(&Value::Unknown))
            }
            _ => reduce(&terms, build),
        }
    }

    fn catching(&mut self, name: &str, arguments: &[Node], scope: &Scope<'a>) -> Result<Term<'a>> {
        let mut left = Vec::new();
        for (position, argument) in arguments.iter().enumerate() {
            match self.evaluate(argument, scope) {
                Ok(term) if is_certain(&term) && left.is_empty() => {
                    let is_secret = term.value().is_some_and(Value::has_secret);
                    return Ok(match name {
                        "try" => term,
                        _ if is_secret => Value::Bool(true).secret().into(),
                        _ => Value::Bool(true).into(),
                    });
                }
                Ok(term) => {
                    left.push(term.node());
                    if is_certain(&term) {
                        break;
                    }
                }
                Err(Failure::Value { is_secret: false, .. }) if name == "can" => {
                    return Ok(Value::Bool(false).into());
                }
                Err(Failure::Value { replay, is_secret, .. }) => {
                    left.extend((is_secret || position + 1 == arguments.len()).then_some(*replay));
                }
                Err(other) => return Err(other),
            }
        }
        Term::of(call(name, left))
    }
}

/// Whether nothing in it can fail later.
fn is_certain(term: &Term) -> bool {
    match term {
        Term::Known(_) => true,
        Term::List(items) => items.iter().all(is_certain),
        Term::Object(entries) => entries.values().all(is_certain),
        Term::View(node, form) => match &**node {
            Node::Traversal(_, accesses) => accesses.len() == 1 && is_field(node) && !matches!(form, Form::Object(_)),
            _ => true,
        },
        Term::Open(_) => false,
    }
}

/// Whether this is a field of a resource or a data source itself.
fn is_field(node: &Node) -> bool {
    matches!(node, Node::Traversal(root, _) if matches!(&**root, Node::Variable(name) if name.contains('.')))
}

/// Applies an operation to the terms as far as it goes now.
///
/// Each open part stands in as an unknown that carries its number. An operation that only moves elements about, such as
/// `merge` or `element`, returns them, and any other returns a plain unknown.
pub fn reduce<'a>(terms: &[Term<'a>], build: impl Fn(Vec<Node>) -> Node) -> Result<Term<'a>> {
    let mut open = Vec::new();
    let mut stand_in = |leaf: &Term<'a>| {
        open.push(leaf.clone());
        let number = Type::Object([((open.len() - 1).to_string(), Type::Dynamic)].into());
        Value::Dynamic(Box::new((number, Value::Unknown)))
    };
    let trial = build(terms.iter().map(|term| Node::Literal(term.outline(&mut stand_in))).collect());
    if open.is_empty() {
        return Term::of(trial);
    }
    let reduced = trial.constant().ok().and_then(|result| restored(result, &open));
    reduced.map_or_else(|| Term::of(build(terms.iter().map(Term::node).collect())), Ok)
}

fn restored<'a>(value: Value, open: &[Term<'a>]) -> Option<Term<'a>> {
    match value {
        known if known.is_known() => Some(known.into()),
        Value::Dynamic(typed) => {
            let Type::Object(number) = typed.0 else { return None };
            open.get(number.keys().next()?.parse::<usize>().ok()?).cloned()
        }
        Value::List(items) => items.into_iter().map(|item| restored(item, open)).collect::<Option<_>>().map(Term::list),
        Value::Map(entries) | Value::Object(entries) => {
            let entries = entries.into_iter().map(|(key, item)| Some((key, restored(item, open)?)));
            entries.collect::<Option<_>>().map(Term::object)
        }
        _ => None,
    }
}
