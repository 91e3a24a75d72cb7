//! The functions, and the one place where their arguments' unknowns and secrets are dealt with.

mod arguments;
mod charset;
mod collection;
mod conversion;
mod csv;
mod encoding;
mod float;
mod format;
mod gzip;
mod json;
mod network;
mod numeric;
mod password;
mod pattern;
mod private_key;
mod results;
mod set;
mod string;
mod time;
mod yaml_read;
mod yaml_write;

use arguments::{Arguments, items_as, list_of, texts};
pub use format::general_number;
pub use pattern::Patterns;

use super::{
    Result, convert,
    error::{fail, suggestion},
    marks::Influence,
    syntax::Node,
    walk::Scope,
};
use crate::value::Value;

const FAMILIES: &[&[Function]] = &[
    collection::FUNCTIONS,
    conversion::FUNCTIONS,
    encoding::FUNCTIONS,
    format::FUNCTIONS,
    network::FUNCTIONS,
    numeric::FUNCTIONS,
    pattern::FUNCTIONS,
    set::FUNCTIONS,
    string::FUNCTIONS,
    time::FUNCTIONS,
];

/// Terraform functions that are left out on purpose, with the reason.
const REFUSED: &[(&str, &str)] = &[
    (
        "file filebase64 filebase64sha256 filebase64sha512 fileexists filemd5 fileset filesha1 filesha256 filesha512 \
         templatefile abspath pathexpand",
        "expressions read no files; use a configMap or secret input",
    ),
    ("timestamp plantimestamp", "its result would change on every pass; use a resource of the time provider"),
    ("uuid bcrypt", "its result would change on every pass; use a resource of the random provider"),
    ("nonsensitive", "what comes from a secret stays secret"),
    ("templatestring", "an input is never read as a template; write the template in the expression"),
    ("ephemeralasnull", "it is for the outputs of Terraform modules; leave the field out"),
];

/// Functions that no text can name.
const INTERNAL: &[Function] = &[
    computing("bcrypt", 3, 3, password::hash),
    inspecting("nonsensitive", 1, 1, |args| match args.value(0) {
        Value::Secret(inner) => Ok(Value::clone(inner)),
        plain => Ok(plain.clone()),
    }),
];

/// As the most arguments that a function takes: no limit.
const MANY: usize = usize::MAX;

type Body = fn(&Arguments) -> Result<Value>;

#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    pub least: usize,
    pub most: usize,
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    /// An unknown or a secret anywhere in the arguments makes the result so.
    Computing(Body),
    /// As `Computing` for secrets. The body answers for the unknowns inside its arguments.
    Tolerating(Body),
    /// Only the outlines of so many leading arguments count. The body answers for whatever else it reads.
    Arranging(usize, Body),
    /// Evaluates its own arguments.
    Catching(fn(&Scope, &[Node]) -> Result<Value>),
}

const fn computing(name: &'static str, least: usize, most: usize, body: Body) -> Function {
    Function { name, least, most, kind: Kind::Computing(body) }
}

const fn tolerating(name: &'static str, least: usize, most: usize, body: Body) -> Function {
    Function { name, least, most, kind: Kind::Tolerating(body) }
}

/// A function that moves elements about without reading them, so that their marks and unknowns stay where they are.
const fn arranging(name: &'static str, least: usize, most: usize, body: Body) -> Function {
    Function { name, least, most, kind: Kind::Arranging(MANY, body) }
}

/// A function that answers for all the marks and unknowns of its arguments.
const fn inspecting(name: &'static str, least: usize, most: usize, body: Body) -> Function {
    Function { name, least, most, kind: Kind::Arranging(0, body) }
}

/// `nonsensitive`, or `bcrypt` of a text, a cost and 16 bytes of salt in hex. Any other name gives a function that fails.
pub fn internal(name: &str) -> &'static Function {
    static MISSING: Function = Function::external("missing", 0, MANY);
    INTERNAL.iter().find(|function| function.name == name).unwrap_or(&MISSING)
}

pub fn all() -> impl Iterator<Item = &'static Function> {
    FAMILIES.iter().copied().flatten()
}

pub fn find(name: &str) -> Result<&'static Function> {
    if let Some(function) = all().find(|function| function.name == name) {
        return Ok(function);
    }
    match REFUSED.iter().find(|(names, _)| names.split(' ').any(|refused| refused == name)) {
        Some((_, reason)) => fail(format!("{name}() is not available: {reason}")),
        None => fail(format!("there is no function named {name}{}", suggestion(name, all().map(|known| known.name)))),
    }
}

impl Function {
    /// A name that only the reader of a tree gives a meaning.
    pub const fn external(name: &'static str, least: usize, most: usize) -> Self {
        inspecting(name, least, most, |_| fail("this function is not available here"))
    }

    pub fn call(&self, scope: &Scope, nodes: &[Node], expand_last: bool) -> Result<Value> {
        let body = match self.kind {
            Kind::Computing(body) | Kind::Tolerating(body) | Kind::Arranging(_, body) => body,
            Kind::Catching(_) if expand_last => return fail(format!("{}() cannot expand a list with ...", self.name)),
            Kind::Catching(body) => return self.check_count(nodes.len()).and_then(|()| body(scope, nodes)),
        };
        let mut values = scope.evaluate_all(nodes)?;
        let expanded = values.pop_if(|_| expand_last);
        Influence::of_outlines(&expanded).on_typed(
            || results::type_of_unknown(self.name, &[]),
            || {
                if let Some(list) = &expanded {
                    let items =
                        convert::items(list).map_err(|error| error.within(format_args!("{}(...)", self.name)))?;
                    values.extend_from_slice(items);
                }
                self.check_count(values.len())?;
                let influence = self.influence(&values);
                let ty = || results::type_of_unknown(self.name, &values);
                let result = influence.on_typed(ty, || body(&Arguments { values: &values, budget: scope.budget }));
                result.map_err(|error| error.within(format_args!("{}()", self.name)))
            },
        )
    }

    fn influence(&self, values: &[Value]) -> Influence {
        match self.kind {
            Kind::Arranging(count, _) => Influence::of_outlines(values.iter().take(count)),
            Kind::Tolerating(_) => Influence::of_secrets(values) | Influence::of_outlines(values),
            _ => Influence::of_contents(values),
        }
    }

    pub fn check_count(&self, given: usize) -> Result<()> {
        let Self { name, least, most, .. } = *self;
        let expected = match most {
            _ if (least..=most).contains(&given) => return Ok(()),
            MANY => format!("at least {least}"),
            _ if least == most => least.to_string(),
            _ => format!("{least} to {most}"),
        };
        fail(format!("{name}() takes {expected} argument{}", if expected.ends_with('1') { "" } else { "s" }))
    }
}
