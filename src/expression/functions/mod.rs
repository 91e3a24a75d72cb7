//! The functions, and the one place where their arguments' unknowns and secrets are dealt with.

mod charset;
mod collection;
mod conversion;
mod encoding;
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

use bigdecimal::BigDecimal;
pub use format::general_number;
pub use pattern::Patterns;

use super::{
    Result,
    budget::Budget,
    convert,
    error::{fail, suggestion},
    marks::Influence,
    syntax::Node,
    types,
    walk::Scope,
};
use crate::value::{Entries, Type, Value};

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
    /// Only the outlines of so many leading arguments count. The body answers for whatever else it reads.
    Arranging(usize, Body),
    /// Evaluates its own arguments.
    Catching(fn(&Scope, &[Node]) -> Result<Value>),
}

const fn computing(name: &'static str, least: usize, most: usize, body: Body) -> Function {
    Function { name, least, most, kind: Kind::Computing(body) }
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
        let (body, outlines) = match self.kind {
            Kind::Computing(body) => (body, None),
            Kind::Arranging(outlines, body) => (body, Some(outlines)),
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
                let influence = match outlines {
                    Some(count) => Influence::of_outlines(values.iter().take(count)),
                    None => Influence::of_contents(&values),
                };
                let ty = || results::type_of_unknown(self.name, &values);
                let result = influence.on_typed(ty, || body(&Arguments { values: &values, budget: scope.budget }));
                result.map_err(|error| error.within(format_args!("{}()", self.name)))
            },
        )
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

/// As many values as the function takes.
struct Arguments<'a> {
    values: &'a [Value],
    budget: &'a Budget,
}

impl<'a> Arguments<'a> {
    fn value(&self, index: usize) -> &'a Value {
        self.values.get(index).unwrap_or(&Value::Null)
    }

    fn read<T>(&self, index: usize, convert: impl FnOnce(&'a Value) -> Result<T>) -> Result<T> {
        convert(self.value(index)).map_err(|error| error.within(format_args!("argument {}", index + 1)))
    }

    /// Every argument from `first` on.
    fn read_from<T>(&self, first: usize, convert: impl Fn(&'a Value) -> Result<T>) -> Result<Vec<T>> {
        (first..self.values.len()).map(|index| self.read(index, &convert)).collect()
    }

    fn text(&self, index: usize) -> Result<String> {
        self.read(index, convert::text)
    }

    fn decimal(&self, index: usize) -> Result<BigDecimal> {
        self.read(index, convert::decimal)
    }

    fn integer(&self, index: usize) -> Result<i64> {
        self.read(index, convert::integer)
    }

    /// A whole number that is not negative.
    fn size(&self, index: usize) -> Result<usize> {
        self.read(index, |value| {
            usize::try_from(convert::integer(value)?).map_err(|_| convert::mismatch("zero or more", value))
        })
    }

    fn items(&self, index: usize) -> Result<&'a [Value]> {
        self.read(index, convert::items)
    }

    /// An argument as a list or a set, with the type of its elements.
    fn collection(&self, index: usize, kind: fn(Type) -> Type) -> Result<(Type, Vec<Value>)> {
        self.read(index, |value| {
            convert::items(value)?;
            let converted = types::convert(value.clone(), &kind(Type::Dynamic))?;
            let element = types::element_type(&converted).cloned().unwrap_or(Type::Dynamic);
            Ok((element, if let Value::List(items) = converted.into_bare() { items } else { Vec::new() }))
        })
    }

    fn entries(&self, index: usize) -> Result<&'a Entries> {
        self.read(index, convert::entries)
    }
}

/// The elements of a list whose type converts to that of `element`, which even an empty one's must.
fn items_as<'a>(list: &'a Value, element: &Type) -> Result<&'a [Value]> {
    let items = convert::items(list)?;
    let fits = |ty: &Type| types::convertible(ty, element);
    let is_blank = |item: &&Value| item.is_null();
    if types::element_type(list).is_none_or(fits)
        && items.iter().filter(is_blank).filter_map(types::annotation).all(fits)
    {
        Ok(items)
    } else {
        fail(format!("an element: expected {element}"))
    }
}

fn texts(list: &Value) -> Result<Vec<String>> {
    items_as(list, &Type::String)?
        .iter()
        .map(|item| convert::text(item).map_err(|error| error.within("an element")))
        .collect()
}

fn list_of<T: Into<String>>(texts: impl IntoIterator<Item = T>) -> Value {
    types::list(Type::String, texts.into_iter().map(|text| Value::String(text.into())).collect())
}
