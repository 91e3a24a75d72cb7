//! `import` blocks.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    rc::Rc,
};

use super::partial::{Evaluator, Failure, Name, Result, Scope, gathered, public};
use crate::{
    expression::tree::Node,
    source::{Location, SourceError},
    statefile::address::{Address, Key},
    terraform::config::{
        module::ProviderRef,
        refactoring::{Endpoint, key_of},
        syntax::{Block, Item},
    },
    value::Value,
};

const EXPECTED: &str = "expected one instance of a resource";

/// What one block imports. An ID is absent while only an apply can tell it.
#[derive(Default)]
pub struct Imports {
    pub ids: BTreeMap<Address, Option<String>>,
    /// Only an apply can tell which instances it names.
    pub is_open: bool,
}

/// The positions of the blocks, by the block that each imports into.
pub fn by_target(blocks: &[Block]) -> Result<HashMap<Address, Vec<usize>>, SourceError> {
    let mut targets: HashMap<_, Vec<_>> = HashMap::new();
    for (position, block) in blocks.iter().enumerate() {
        let (to, _) = arguments(block)?;
        let Ok(target) = Endpoint::read(&to.reference()?, |_| Ok::<_, Infallible>(Some(Key::Index(0))));
        let target = target.and_then(|it| it.address()).ok_or_else(|| to.error(EXPECTED))?;
        targets.entry(target.block()).or_default().push(position);
    }
    Ok(targets)
}

/// `to` and `id`.
fn arguments(block: &Block) -> Result<(&Item, &Item), SourceError> {
    block.body.allow_only(&["to", "id", "provider", "for_each"], "an import block")?;
    block
        .body
        .get("to")
        .zip(block.body.get("id"))
        .ok_or_else(|| block.location.error("an import block takes to and id"))
}

impl Evaluator<'_> {
    pub fn import_block(&mut self, position: usize) -> Result<Rc<Imports>> {
        let block = &self.module(0).imports[position];
        self.once((position, Name::Import), |this| &mut this.imports, |this| this.read_import(block).map(Rc::new))
    }

    fn read_import(&mut self, block: &Block) -> Result<Imports> {
        let ((to, id), root) = (arguments(block)?, Scope::of(0, "import"));
        let mut scopes = vec![root.clone()];
        if let Some(for_each) = block.body.get("for_each") {
            let collection = self.argument(for_each, &root)?;
            let Some((_, elements)) = self.elements(&collection, for_each)? else {
                return Ok(Imports { is_open: true, ..Imports::default() });
            };
            scopes = elements.into_iter().map(|(key, value)| root.iterating("each", key, value)).collect();
        }
        let (target, mut imports) = (to.reference()?, Imports::default());
        let found = gathered(scopes.iter().map(|scope| {
            let key = |node: &Node| {
                let term = self.evaluate(node, &scope.transient())?;
                let key = self.force(&term)?;
                imports.is_open |= key.is_unknown();
                Ok::<_, Failure>(key_of(&key))
            };
            Ok((Endpoint::read(&target, key).map_err(|failure| failure.at(to))?, self.forced_argument(id, scope)?))
        }))?;
        for (target, value) in found {
            let text = public(&value).and_then(Value::to_text).filter(|text| !text.is_empty());
            if text.is_none() && !value.is_unknown() {
                return Err(id.error("expected a string that is neither empty nor sensitive").into());
            }
            match target.and_then(|it| it.address()) {
                Some(address) if imports.ids.contains_key(&address) => {
                    return Err(to.error(format!("{address} is imported twice")).into());
                }
                Some(address) => drop(imports.ids.insert(address, text)),
                None if imports.is_open => {}
                None => return Err(to.error(EXPECTED).into()),
            }
        }
        Ok(imports)
    }

    /// The ID that the instance is imported by, if any, and where that is written. The ID is absent while it is unknown.
    pub fn import_of(&mut self, instance: usize) -> Result<Option<(Option<String>, Location)>> {
        let (address, mut found) = (self.instances[instance].address.clone(), None);
        for &position in self.bindings()?.imports.get(&address.block()).into_iter().flatten() {
            let (block, imports) = (&self.module(0).imports[position], self.import_block(position)?);
            let Some(id) = imports.ids.get(&address).cloned().or(imports.is_open.then_some(None)) else { continue };
            let (to, item) = arguments(block)?;
            if let Some(provider) = block.body.get("provider")
                && (!address.module.0.is_empty()
                    || ProviderRef::read(provider)? != self.block_of(instance).resource.provider)
            {
                return Err(provider
                    .error("must be the provider of the resource, which must be in the root module")
                    .into());
            }
            if found.replace((id, item.location.clone())).is_some() && !imports.is_open {
                return Err(to.error(format!("{address} is imported twice")).into());
            }
        }
        Ok(found)
    }
}
