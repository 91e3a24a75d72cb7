//! A value of which any part may be left for later.

use std::{collections::BTreeMap, rc::Rc};

use super::{
    Failure, Result,
    nodes::{self, call, free_variables},
    shapes::Form,
};
use crate::{
    expression::tree::Node,
    schema::Shape,
    value::{Number, Value},
};

/// Cheap to clone.
#[derive(Clone)]
pub enum Term<'a> {
    Known(Rc<Value>),
    /// The outline is known, but not every element.
    List(Rc<[Term<'a>]>),
    Object(Rc<BTreeMap<String, Term<'a>>>),
    /// An input or a part of one, so its fields have the manifest's names.
    View(Rc<Node>, Form<'a>),
    /// An expression whose result has Terraform's names.
    Open(Rc<Node>),
}

impl From<Value> for Term<'_> {
    fn from(value: Value) -> Self {
        Self::Known(Rc::new(value))
    }
}

impl<'a> Term<'a> {
    /// Evaluates the expression if it reads nothing.
    pub fn of(node: Node) -> Result<Self> {
        if !free_variables(&node).is_empty() {
            return Ok(Self::Open(Rc::new(node)));
        }
        node.constant().map(Self::from).map_err(|error| match error.to_string() {
            message if error.is_catchable() => {
                Failure::Value { message, replay: Box::new(node), is_secret: error.is_secret() }
            }
            message => Failure::Refused(message),
        })
    }

    pub fn list(items: Vec<Self>) -> Self {
        let values: Option<Vec<_>> = items.iter().map(|item| item.value().cloned()).collect();
        values.map_or_else(|| Self::List(items.into()), |values| Value::List(values).into())
    }

    pub fn object(entries: BTreeMap<String, Self>) -> Self {
        let values =
            entries.iter().map(|(key, item)| Some((key.clone(), item.value()?.clone()))).collect::<Option<_>>();
        values.map_or_else(|| Self::Object(entries.into()), |values| Value::Object(values).into())
    }

    pub fn value(&self) -> Option<&Value> {
        if let Self::Known(value) = self { Some(value) } else { None }
    }

    /// The value, if it is known and not secret as a whole.
    pub fn public(&self) -> Option<&Value> {
        self.value().filter(|value| !matches!(value, Value::Secret(_)))
    }

    pub fn truth(&self) -> Option<bool> {
        self.public()?.to_text()?.parse().ok()
    }

    pub fn items(&self) -> Option<Vec<Self>> {
        match self {
            Self::List(items) => Some(items.to_vec()),
            _ => Some(self.public()?.items()?.iter().map(|item| item.clone().into()).collect()),
        }
    }

    pub fn entries(&self) -> Option<BTreeMap<String, Self>> {
        match self {
            Self::Object(entries) => Some(BTreeMap::clone(entries)),
            _ => Some(self.public()?.entries()?.iter().map(|(key, item)| (key.clone(), item.clone().into())).collect()),
        }
    }

    /// The keys and values that a loop visits, if the outline is known.
    pub fn pairs(&self) -> Option<Vec<(Value, Self)>> {
        if let Some(Value::Set(items)) = self.public() {
            return Some(items.iter().map(|item| (item.clone(), item.clone().into())).collect());
        }
        let numbered = |items: Vec<_>| (0u64..).map(|index| Value::Number(index.into())).zip(items).collect();
        let keyed = || Some(self.entries()?.into_iter().map(|(key, item)| (Value::String(key), item)).collect());
        self.items().map(numbered).or_else(keyed)
    }

    /// An expression for the value as Terraform has it.
    pub fn node(&self) -> Node {
        match self {
            Self::Known(value) => Node::Literal(Value::clone(value)),
            Self::List(items) => Node::List(items.iter().map(Self::node).collect()),
            Self::Object(entries) => nodes::object(entries.iter().map(|(key, item)| (key.as_str(), item.node()))),
            Self::View(node, form) => form.rebuilt(Node::clone(node)),
            Self::Open(node) => Node::clone(node),
        }
    }

    /// The value, with `leaf` in the place of each part that is not known.
    pub fn outline(&self, leaf: &mut impl FnMut(&Self) -> Value) -> Value {
        match self {
            Self::Known(value) => Value::clone(value),
            Self::List(items) => Value::List(items.iter().map(|item| item.outline(leaf)).collect()),
            Self::Object(entries) => {
                Value::Object(entries.iter().map(|(key, item)| (key.clone(), item.outline(leaf))).collect())
            }
            Self::View(..) | Self::Open(_) => leaf(self),
        }
    }

    /// A value of the same type, as far as that is known.
    pub fn sample(&self) -> Value {
        self.outline(&mut |leaf| match leaf {
            Self::View(_, Form::Nullable(Shape::String)) => "".into(),
            Self::View(_, Form::Nullable(Shape::Number)) => Value::Number(Number::from(0u64)),
            Self::View(_, Form::Nullable(Shape::Bool)) => Value::Bool(false),
            Self::Open(node) if matches!(**node, Node::Template(_)) => "".into(),
            _ => Value::Unknown,
        })
    }

    /// Follows the conversion that made `model` of this term's [`Self::sample`].
    pub fn converted_like(&self, model: &Value) -> Result<Self> {
        match (self, model) {
            (Self::Known(_), _) => Ok(model.clone().into()),
            (Self::List(_), Value::Set(_)) => Term::of(call("toset", vec![self.node()])),
            (Self::List(items), Value::List(models)) => {
                let converted = items.iter().zip(models).map(|(item, model)| item.converted_like(model));
                converted.collect::<Result<_>>().map(Self::list)
            }
            (Self::Object(entries), _) => {
                let converted =
                    entries.iter().map(|(key, item)| Ok((key.clone(), item.converted_like(model.get(key))?)));
                converted.collect::<Result<_>>().map(Self::object)
            }
            (_, Value::String(_)) if self.sample() != *model => Term::of(call("tostring", vec![self.node()])),
            _ => Ok(self.clone()),
        }
    }

    /// About one for each value or operation in it.
    pub fn weight(&self) -> usize {
        match self {
            Self::Known(value) => nodes::value_weight(value),
            Self::List(items) => 1 + items.iter().map(Self::weight).sum::<usize>(),
            Self::Object(entries) => 1 + entries.values().map(Self::weight).sum::<usize>(),
            Self::View(node, _) | Self::Open(node) => nodes::weight(node),
        }
    }

    /// The complaint where a value has to be known.
    pub fn why_unknown(&self) -> String {
        let source = free_variables(&self.node()).pop_first().unwrap_or_default();
        format!("depends on {source}, but only variables, locals and the keys of other blocks are supported here")
    }
}
