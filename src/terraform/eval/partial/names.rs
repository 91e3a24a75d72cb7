//! What the names in an expression stand for.

use std::{
    collections::{BTreeSet, HashMap},
    rc::Rc,
};

use super::{Evaluator, Failure, Iteration, Result, Scope, Term, shapes::Form};
use crate::{
    expression::tree::{Access, Node},
    source::SourceError,
    statefile::address::Key,
    terraform::suggestion,
    value::Value,
};

/// Each result with the blocks that it named. `None` while it is being computed.
pub type Memo<T> = HashMap<String, Option<(Result<T, SourceError>, BTreeSet<String>)>>;

#[derive(Clone)]
pub struct Expansion<'a> {
    pub instances: Rc<[Iteration<'a>]>,
    /// What the block's address means in an expression.
    term: Term<'a>,
}

fn undeclared<'n>(name: &str, prefix: &str, known: impl Iterator<Item = &'n String>) -> Failure {
    Failure::Refused(format!("{prefix}{name} is not declared{}", suggestion(name, known.map(String::as_str))))
}

impl<'a> Evaluator<'a> {
    /// The value that a path begins with, and how many of its accesses that takes.
    pub fn resolve(&mut self, root: &str, accesses: &[Access], scope: &Scope<'a>) -> Result<(Term<'a>, usize)> {
        if let Some(term) = scope.bound.get(root) {
            return Ok((term.clone(), 0));
        }
        let name = |position: usize| match accesses.get(position) {
            Some(Access::Attribute(name)) => Some(name.as_str()),
            Some(Access::Index(Node::Literal(key))) => key.as_str(),
            _ => None,
        };
        let refuse = |message: String| Err(Failure::Refused(message));
        let term = match (root, name(0)) {
            _ if scope.is_sealed => return Err(undeclared(root, "the template's variable ", scope.bound.keys())),
            ("var", Some(name)) => {
                self.variables.get(name).cloned().ok_or_else(|| undeclared(name, "var.", self.variables.keys()))?
            }
            ("local", Some(name)) => self.local(name)?,
            ("path", Some("module" | "root")) => Value::String(self.module.folder.display().to_string()).into(),
            ("path", Some("cwd")) => {
                let folder = self.environment.working_folder.clone().map_err(Failure::Refused)?;
                Value::String(folder.display().to_string()).into()
            }
            ("count", _) => return refuse("count.index needs a block that has count".into()),
            ("each", _) => return refuse("each.key and each.value need a block that has for_each".into()),
            ("path" | "terraform" | "tofu" | "module" | "self" | "ephemeral", Some(name)) => {
                return refuse(format!("{root}.{name} is not supported"));
            }
            ("data", Some(type_name)) => {
                return Ok((self.resource(&format!("data.{type_name}.{}", name(1).unwrap_or_default()))?, 2));
            }
            (_, Some(name)) => self.resource(&format!("{root}.{name}"))?,
            (_, None) => return refuse(format!("{root} names no value; text takes double quotes")),
        };
        Ok((term, 1))
    }

    pub fn local(&mut self, name: &str) -> Result<Term<'a>> {
        let locals = &self.module.locals;
        let item = locals.get(name).ok_or_else(|| undeclared(name, "local.", locals.keys()))?;
        self.once(&format!("local.{name}"), |this| &mut this.locals, |this| this.argument(item, &Scope::default()))
    }

    fn resource(&mut self, block: &str) -> Result<Term<'a>> {
        let term = self.expansion(block)?.term;
        self.named.insert(block.to_owned());
        Ok(term)
    }

    /// The instances of the block at `TYPE.NAME` or `data.TYPE.NAME`.
    pub fn expansion(&mut self, block: &str) -> Result<Expansion<'a>> {
        let (resources, schemas) = (&self.module.resources, self.schemas);
        let found = resources.get(block).zip(schemas.get(block));
        let (resource, schema) = found.ok_or_else(|| undeclared(block, "", resources.keys()))?;
        let body = &resource.block.body;
        let expand = |this: &mut Self| {
            let instances = this.instances(body)?;
            let view =
                |it: &Iteration| Term::View(Node::Variable(it.address(block)).into(), Form::Object(schema.block()));
            let keyed = |it: &Iteration| match &it.key {
                Some(Key::Name(key)) => Some((key.clone(), view(it))),
                _ => None,
            };
            let term = match &instances[..] {
                [only] if only.key.is_none() => view(only),
                _ if body.get("count").is_some() => Term::list(instances.iter().map(view).collect()),
                _ => Term::object(instances.iter().filter_map(keyed).collect()),
            };
            Ok(Expansion { instances: instances.into(), term })
        };
        self.once(block, |this| &mut this.expansions, expand)
    }

    fn once<T: Clone>(
        &mut self,
        name: &str,
        memo: fn(&mut Self) -> &mut Memo<T>,
        compute: impl FnOnce(&mut Self) -> Result<T, SourceError>,
    ) -> Result<T> {
        let (result, named) = match memo(self).get(name) {
            Some(Some(done)) => done.clone(),
            Some(None) => return Err(Failure::Refused(format!("{name} depends on itself"))),
            None => {
                memo(self).insert(name.to_owned(), None);
                let outer = std::mem::take(&mut self.named);
                let result = compute(self);
                let done = (result, std::mem::replace(&mut self.named, outer));
                memo(self).insert(name.to_owned(), Some(done.clone()));
                done
            }
        };
        self.named.extend(named);
        result.map_err(Failure::from)
    }
}
