//! Calls whose arguments are known only in part.

use super::{
    Evaluator, Failure, Result, Scope, Term,
    access::plain_child,
    gathered,
    holes::{pairs, public, secret_if},
    nodes::call,
};
use crate::{
    expression::{
        tree::{Function, Node},
        types::is_set,
    },
    terraform::{Call, Purpose},
    value::{Type, Value},
};

/// The functions that only Terraform files have.
pub const EXTERNAL: &[Function] = &[
    Function::external("abspath", 1, 1),
    Function::external("bcrypt", 1, 2),
    Function::external("ephemeralasnull", 1, 1),
    Function::external("file", 1, 1),
    Function::external("filebase64", 1, 1),
    Function::external("filebase64sha256", 1, 1),
    Function::external("filebase64sha512", 1, 1),
    Function::external("fileexists", 1, 1),
    Function::external("filemd5", 1, 1),
    Function::external("fileset", 2, 2),
    Function::external("filesha1", 1, 1),
    Function::external("filesha256", 1, 1),
    Function::external("filesha512", 1, 1),
    Function::external("nonsensitive", 1, 1),
    Function::external("pathexpand", 1, 1),
    Function::external("plantimestamp", 0, 0),
    Function::external("templatefile", 2, 2),
    Function::external("templatestring", 2, 2),
    Function::external("timestamp", 0, 0),
    Function::external("uuid", 0, 0),
];

/// These move elements about without looking at them.
const ARRANGING: [&str; 15] = [
    "chunklist",
    "coalescelist",
    "concat",
    "element",
    "flatten",
    "lookup",
    "merge",
    "one",
    "reverse",
    "slice",
    "tolist",
    "tomap",
    "values",
    "zipmap",
    "sensitive",
];
/// To these a list is as good as a tuple, and a map as an object.
const TYPE_BLIND: [&str; 9] =
    ["compact", "contains", "element", "join", "jsonencode", "length", "one", "sort", "yamlencode"];

impl Evaluator<'_> {
    pub fn call(
        &mut self,
        function: &'static Function,
        arguments: &[Node],
        expand_last: bool,
        scope: &Scope,
    ) -> Result<Term> {
        let name = function.name;
        if matches!(name, "try" | "can") && !expand_last {
            function.check_count(arguments.len()).map_err(|error| Failure::Refused(error.to_string()))?;
            return self.catching(name, arguments, scope);
        }
        let mut terms = self.each(arguments, scope)?;
        let expand_last = expand_last && !spread(&mut terms);
        if !expand_last {
            function.check_count(terms.len()).map_err(|error| Failure::Refused(error.to_string()))?;
            if EXTERNAL.iter().any(|external| external.name == name) {
                return self.external(name, &terms, scope);
            }
            if let Some(found) = shortcut(name, &terms) {
                return Ok(found.into());
            }
        }
        // What comes of an argument that is itself a hole depends on it, even if it looks the same.
        let outlines = if name == "lookup" { terms.get(..2).unwrap_or_default() } else { &terms };
        let keeps_holes = ARRANGING.contains(&name) && !outlines.iter().any(|term| term.is_unknown());
        let write = if TYPE_BLIND.contains(&name) { Self::loose_node } else { Self::node };
        self.reduce_by(&terms, keeps_holes, write, |arguments| Node::Call { function, arguments, expand_last })
    }

    fn catching(&mut self, name: &str, arguments: &[Node], scope: &Scope) -> Result<Term> {
        let mut left = Vec::new();
        for (position, argument) in arguments.iter().enumerate() {
            match self.evaluate(argument, scope) {
                Ok(term) if self.is_certain(&term) && left.is_empty() => {
                    self.name_all(&arguments[position + 1..], scope)?;
                    return Ok(if name == "try" {
                        term
                    } else {
                        secret_if(term.has_secret(), Value::Bool(true).into())
                    });
                }
                Ok(term) => {
                    left.push(self.node(&term));
                    if self.is_certain(&term) {
                        break;
                    }
                }
                Err(Failure::Value { is_secret: false, .. }) if name == "can" => return Ok(Value::Bool(false).into()),
                Err(Failure::Value { replay, is_secret, .. }) => {
                    left.extend((is_secret || position + 1 == arguments.len()).then_some(*replay));
                }
                Err(other) => return Err(other),
            }
        }
        self.of(call(name, left), if name == "can" { Type::Bool } else { Type::Dynamic })
    }

    /// What an unused argument names still comes first. Modules use that to order deletions.
    fn name_all(&mut self, unused: &[Node], scope: &Scope) -> Result<()> {
        gathered(unused.iter().map(|argument| self.lazily(argument, scope))).map(drop)
    }

    pub fn provider_call(
        &mut self,
        (provider, name): (&str, &str),
        given: &[Term],
        expand_last: bool,
        scope: &Scope,
    ) -> Result<Term> {
        let label = self.bindings()?.requirements.label(self.frames[scope.frame].branch, provider);
        let missing =
            || Failure::Refused(format!("{provider} must be in required_providers for its functions to be called"));
        let label = label.ok_or_else(missing)?.to_owned();
        let mut terms = gathered(given.iter().map(|term| self.force(term).map(Term::from)))?;
        let is_secret = terms.iter().any(|term| term.has_secret());
        if !terms.iter().all(|term| term.is_known()) || self.facts.purpose == Purpose::Validate {
            return Ok(self.unknown().into());
        }
        if expand_last && !spread(&mut terms) {
            return Err(Failure::Refused("only a list can be expanded with ...".into()));
        }
        let arguments = terms.iter().map(|term| Value::clone(term).unmarked()).collect();
        let call = Call { label, function: name.to_owned(), arguments };
        match self.facts.results.get(&call) {
            Some(Ok(value)) => Ok(self.ephemeral_like(given, secret_if(is_secret, value.clone().into()))),
            Some(Err(why)) => {
                let why = if is_secret { "it fails on a sensitive value" } else { why };
                Err(catchable(format!("provider::{provider}::{name}(): {why}"), is_secret))
            }
            None => {
                self.wants.calls.insert(call);
                Err(Failure::Pending)
            }
        }
    }
}

/// The failure of a function that no manifest has.
pub fn catchable(message: String, is_secret: bool) -> Failure {
    let replay = Box::new(super::attribute(super::object([]), &message));
    Failure::Value { message, replay, is_secret }
}

/// Puts the elements of the last argument in its place, if it is a list whose outline is known.
fn spread(terms: &mut Vec<Term>) -> bool {
    let Some(elements) = terms.last().filter(|last| last.items().is_some()).and_then(|last| pairs(last)) else {
        return false;
    };
    terms.pop();
    terms.extend(elements.into_iter().map(|(_, item)| item.into()));
    true
}

/// The calls that each instance of a block tends to make on a collection as large as the block, without copying that.
fn shortcut(name: &str, terms: &[Term]) -> Option<Value> {
    let collection = public(terms.first()?).filter(|value| !is_set(value))?;
    match (name, collection.items()) {
        ("length", items) => {
            let length = items.map(<[_]>::len).or(collection.entries().map(|entries| entries.len()))?;
            Some(Value::Number((length as u64).into()))
        }
        ("element", Some(items)) => {
            let index: usize = public(terms.get(1)?)?.to_text()?.parse().ok()?;
            Some(items[index.checked_rem(items.len())?].clone())
        }
        ("lookup", None) => plain_child(collection, terms.get(1)?).cloned(),
        _ => None,
    }
}
