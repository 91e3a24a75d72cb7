//! Attributes, indexes and splats.

use std::rc::Rc;

use super::{
    Evaluator, Failure, Result, Scope, Term,
    nodes::{self, attribute, comprehension, splat},
    shapes::Form,
};
use crate::{
    expression::tree::{Access, Node},
    schema::{Block, Shape},
    terraform::suggestion,
    value::Value,
};

impl<'a> Evaluator<'a> {
    pub fn traversal(&mut self, root: &Node, accesses: &[Access], scope: &Scope<'a>) -> Result<Term<'a>> {
        let (term, used) = match root {
            Node::Variable(name) => self.resolve(name, accesses, scope)?,
            _ => (self.evaluate(root, scope)?, 0),
        };
        self.follow(term, accesses.get(used..).unwrap_or_default(), scope)
    }

    fn follow(&mut self, mut term: Term<'a>, mut accesses: &[Access], scope: &Scope<'a>) -> Result<Term<'a>> {
        while let Some((access, rest)) = accesses.split_first() {
            accesses = rest;
            term = match access {
                Access::Attribute(name) => select(&term, &Value::String(name.clone()).into(), true)?,
                Access::Index(index) => {
                    let index = self.evaluate(index, scope)?;
                    if let (None, Some(Access::Attribute(name))) = (index.public(), rest.first())
                        && let Some(narrowed) = narrowed(&term, name)
                    {
                        (term, accesses) = (narrowed, &rest[1..]);
                    }
                    select(&term, &index, false)?
                }
                Access::Splat(reach) => {
                    let (each, after) = rest.split_at(*reach);
                    accesses = after;
                    self.splat(term, each, scope)?
                }
            };
        }
        Ok(term)
    }

    fn splat(&mut self, term: Term<'a>, each: &[Access], scope: &Scope<'a>) -> Result<Term<'a>> {
        let known = match &term {
            Term::Object(_) => Some(vec![term.clone()]),
            Term::View(node, Form::Object(_)) if matches!(**node, Node::Variable(_)) => Some(vec![term.clone()]),
            Term::Known(_) => Term::of(splat(term.node()))?.items(),
            _ => term.items(),
        };
        if let Some(items) = known {
            return items.into_iter().map(|item| self.follow(item, each, scope)).collect::<Result<_>>().map(Term::list);
        }
        let variable = self.loop_variable("item");
        let item = Rc::new(Node::Variable(variable.clone()));
        let (collection, item) = match &term {
            Term::View(node, Form::Single(block)) => (Node::clone(node), Term::View(item, Form::Object(block))),
            Term::View(node, Form::Blocks(Shape::List(inner)) | Form::Nullable(Shape::List(inner))) => {
                (Node::clone(node), Term::View(item, Form::of_element(inner)))
            }
            _ => (term.node(), Term::Open(item)),
        };
        Term::of(match self.follow(item, each, scope)?.node() {
            Node::Variable(_) => splat(collection),
            Node::Traversal(root, path) if matches!(&*root, Node::Variable(name) if *name == variable) => {
                let mut all = nodes::access(collection, Access::Splat(path.len()));
                if let Node::Traversal(_, accesses) = &mut all {
                    accesses.extend(path);
                }
                all
            }
            value => Node::For(Box::new(comprehension(&variable, splat(collection), value))),
        })
    }
}

/// One attribute of each instance, so that choosing an instance later does not take all that they have.
fn narrowed<'a>(instances: &Term<'a>, name: &str) -> Option<Term<'a>> {
    let of = |instance: &Term<'a>| match instance {
        Term::View(node, Form::Object(block)) if matches!(**node, Node::Variable(_)) => field(node, block, name).ok(),
        _ => None,
    };
    match instances {
        Term::List(items) => items.iter().map(of).collect::<Option<_>>().map(Term::list),
        Term::Object(entries) => {
            entries.iter().map(|(key, item)| Some((key.clone(), of(item)?))).collect::<Option<_>>().map(Term::object)
        }
        _ => None,
    }
}

fn field<'a>(node: &Node, block: &'a Block, name: &str) -> Result<Term<'a>> {
    let Some(field) = block.by_name(name) else {
        let hint = suggestion(name, block.fields().iter().map(|field| field.name.as_str()));
        let replay = Box::new(attribute(nodes::object([]), name));
        return Err(Failure::Value { message: format!("no attribute named {name}{hint}"), replay, is_secret: false });
    };
    Ok(Term::View(attribute(node.clone(), &field.key).into(), Form::of_field(field)))
}

/// `term[key]`, or `term.key` if `is_dotted`.
fn select<'a>(term: &Term<'a>, key: &Term<'a>, is_dotted: bool) -> Result<Term<'a>> {
    let name = key.public().and_then(Value::to_text);
    let position = name.as_ref().and_then(|name| name.parse::<usize>().ok());
    let into = |node: Node| match &name {
        Some(name) if is_dotted => attribute(node, name),
        _ => nodes::access(node, Access::Index(key.node())),
    };
    let found = match (term, &name) {
        (Term::List(items), _) => position.and_then(|position| items.get(position).cloned()),
        (Term::Object(entries), Some(name)) => entries.get(name).cloned(),
        (Term::Known(value), Some(name)) => match &**value {
            Value::List(items) => position.and_then(|position| items.get(position)),
            Value::Map(entries) | Value::Object(entries) => entries.get(name),
            _ => None,
        }
        .map(|found| found.clone().into()),
        (Term::View(node, Form::Object(block)), Some(name)) => Some(field(node, block, name)?),
        (Term::View(node, Form::Nullable(Shape::Object(block))), Some(name)) => Some(field(node, block, name)?),
        (Term::View(node, Form::Single(block)), _) if position == Some(0) => {
            Some(Term::View(node.clone(), Form::Object(block)))
        }
        (Term::View(node, form), _) => match form.shape() {
            Some(Shape::List(inner) | Shape::Map(inner)) => {
                Some(Term::View(into(Node::clone(node)).into(), Form::of_element(inner)))
            }
            _ => None,
        },
        _ => None,
    };
    match (found, term) {
        (Some(found), _) => Ok(found),
        // The outline is enough to say what is wrong.
        (None, Term::List(_) | Term::Object(_)) if key.public().is_some() => {
            Term::of(into(Node::Literal(term.outline(&mut |_| Value::Null)))).and_then(|_| Term::of(into(term.node())))
        }
        (None, _) => Term::of(into(term.node())),
    }
}
