//! The instances of resources, data sources and ephemeral resources.

use std::{ops::Range, rc::Rc};

use super::{
    Evaluator, Named, Result, Scope, Source, Term,
    block_set::Declaration,
    gathered,
    names::{Name, resource_in, undeclared},
    repetition::Repetition,
    shapes::Form,
};
use crate::{
    expression::tree::{Access, Node},
    statefile::address::{Address, Mode},
    terraform::{
        Purpose,
        config::{
            module::Resource,
            providers::{Config, Typed},
            syntax::Item,
        },
        eval::lifecycle::{self, Lifecycle},
    },
    value::Value,
};

/// With those of blocks that have neither `count` nor `for_each`, which a repeated module multiplies.
const MAX_ALL_INSTANCES: usize = 50_000;

/// A block in one instance of its module.
pub struct Expanded<'a> {
    pub frame: usize,
    pub declaration: Declaration,
    pub resource: &'a Resource,
    pub config: &'a Config,
    pub typed: &'a Typed,
    pub lifecycle: Rc<Lifecycle>,
    pub repetition: Rc<Repetition>,
    pub instances: Range<usize>,
}

pub struct Instance {
    pub address: Address,
    /// The text of the address, which is its variable in a hole.
    pub name: Rc<str>,
    pub block: usize,
    pub scope: Scope,
}

impl<'a> Evaluator<'a> {
    pub fn block_of(&self, instance: usize) -> &Expanded<'a> {
        &self.blocks[self.instances[instance].block]
    }

    /// What the instance's module says to the instance's provider.
    pub fn provider_meta(&self, instance: usize) -> Option<&'a serde_json::Value> {
        let block = self.block_of(instance);
        self.module(block.frame).provider_meta.get(&block.resource.provider.name)
    }

    /// The position of the block with that address in the frame's module.
    pub fn expansion(&mut self, frame: usize, key: &str) -> Result<usize> {
        let resources = &self.module(frame).resources;
        let (key, resource) = resources.get_key_value(key).ok_or_else(|| undeclared(key, "", resources.keys()))?;
        let (config, typed) = &self.bindings()?.blocks[self.frames[frame].branch][key];
        self.once(
            (frame, Name::Resource(key)),
            |this| &mut this.expansions,
            |this| this.expand(frame, resource, config, typed),
        )
    }

    fn expand(&mut self, frame: usize, resource: &'a Resource, config: &'a Config, typed: &'a Typed) -> Result<usize> {
        let (body, module) = (&resource.block.body, self.frames[frame].path.clone());
        let (type_name, name) = (resource.type_name.clone(), resource.name.clone());
        let address = Address { module, mode: resource.mode, type_name, name, key: None };
        let repetition = self.repeat(body, &Scope::of(frame, &address.to_string()))?;
        let is_made = !repetition.iterations.is_empty() && repetition.deferring.is_none();
        if let (Some(item), true) = (body.get("provisioner").or(body.get("connection")), is_made) {
            return Err(item.unsupported("a resource that has instances", &[]).into());
        }
        let (block, first) = (self.blocks.len(), self.instances.len());
        if first + repetition.iterations.len() > MAX_ALL_INSTANCES {
            let complaint = format!("the files make more than the limit of {MAX_ALL_INSTANCES} instances in all");
            return Err(resource.block.location.error(complaint).into());
        }
        let lifecycle = Rc::new(lifecycle::read(resource, typed.block())?);
        for (key, scope) in &repetition.iterations {
            let address = Address { key: key.clone(), ..address.clone() };
            let scope = scope.owned_by(&address.to_string());
            self.sources.insert(scope.owner.to_string(), Source::Instance(self.instances.len()));
            self.instances.push(Instance { address, name: scope.owner.clone(), block, scope });
        }
        let (repetition, instances) = (Rc::new(repetition), first..self.instances.len());
        let declaration = (self.frames[frame].branch, resource.key().into());
        self.blocks.push(Expanded { frame, declaration, resource, config, typed, lifecycle, repetition, instances });
        Ok(block)
    }

    pub fn resource(&mut self, frame: usize, key: &str) -> Result<Term> {
        let block = self.expansion(frame, key)?;
        self.name_block(block);
        let key = self.module(frame).resources.get_key_value(key).map_or("", |(key, _)| key);
        self.value_once(frame, Name::Resource(key), |this, owner| {
            let Expanded { resource, repetition, instances, .. } = &this.blocks[block];
            let (body, repetition, instances) = (&resource.block.body, repetition.clone(), instances.clone());
            if instances.is_empty() {
                let before = this.depends_on(body.get("depends_on"), &Scope::of(frame, owner))?;
                this.named.add_order(&before);
            }
            if repetition.deferring.is_some() {
                return Ok(this.unknown().into());
            }
            let values = gathered(instances.map(|instance| this.instance_value(instance)))?;
            Ok(repetition.collect(values).into())
        })
    }

    fn name_block(&mut self, block: usize) {
        self.named.all.insert(self.blocks[block].declaration.clone(), block);
        self.named.direct.insert(block);
        self.named.is_incomplete |= self.blocks[block].repetition.deferring.is_some();
    }

    /// Whether its result becomes part of its readers, if it can be read now.
    pub fn is_read_early(&self, instance: usize) -> bool {
        let resource = self.block_of(instance).resource;
        resource.mode == Mode::Data
            && (resource.is_remote_state() || (self.facts.purpose == Purpose::Run && !resource.is_for_check))
    }

    pub fn instance_value(&mut self, instance: usize) -> Result<Value> {
        if self.is_read_early(instance) {
            match self.reading(instance)? {
                Some(view) => return self.restored(instance, &view),
                // No provider can read it later.
                None if self.block_of(instance).resource.is_remote_state() => return Ok(self.unknown()),
                None => {}
            }
        }
        let (node, schema) =
            (Node::Variable(self.instances[instance].name.to_string()), self.block_of(instance).typed.block());
        Ok(self.view(node, Form::Object(schema), true))
    }

    /// The value that Terraform would see for a view.
    fn restored(&mut self, instance: usize, view: &Value) -> Result<Value> {
        let node = Form::Object(self.block_of(instance).typed.block()).rebuilt(Node::Variable(String::new()));
        node.evaluate(&[(String::new(), view.clone())].into())
            .map_err(|error| super::Failure::Refused(error.to_string()))
    }

    /// All that it names is direct.
    pub fn depends_on(&mut self, item: Option<&Item>, scope: &Scope) -> Result<Named> {
        let Some(item) = item else { return Ok(Named::default()) };
        let expected = || item.error("expected a list of resources and modules, such as [aws_vpc.main]");
        let Node::List(entries) = item.reference()? else { return Err(expected().into()) };
        let name = |this: &mut Self, entry: &Node| match entry {
            Node::Traversal(root, accesses) if let Node::Variable(root) = &**root => {
                match (resource_in(root, accesses), accesses.first()) {
                    (Some((key, _)), _) => this.resource(scope.frame, &key).map(drop),
                    (None, Some(Access::Attribute(call))) if root == "module" => this.name_module(scope.frame, call),
                    _ => this.evaluate(entry, &scope.transient()).map(drop),
                }
            }
            _ => Err(expected().into()),
        };
        let (result, mut named) = self.naming(|this| gathered(entries.iter().map(|entry| name(this, entry))));
        named.direct = named.all.blocks();
        result.map(|_| named).map_err(|failure| failure.at(item))
    }

    /// Names every block in every instance of a call.
    fn name_module(&mut self, frame: usize, call: &str) -> Result<()> {
        let called = self.named_call(frame, call)?;
        let inside = called.frames.clone().map(|inner| {
            let module = self.module(inner);
            gathered(module.resources.keys().map(|key| self.resource(inner, key)))?;
            gathered(module.calls.keys().map(|call| self.name_module(inner, call)))
        });
        gathered(inside).map(drop)
    }
}
