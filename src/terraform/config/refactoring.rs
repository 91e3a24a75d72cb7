//! `moved` and `removed` blocks, and the moves that Terraform implies.

use std::convert::Infallible;

use super::{
    module::flag,
    syntax::{Block, Body, Item},
    tree::Tree,
};
use crate::{
    expression::tree::{Access, Node},
    source::{Location, SourceError},
    statefile::address::{Address, Key, Mode, ModulePath},
    value::Value,
};

/// A module call or a resource, or an instance of one, as seen from the module that names it.
#[derive(Clone, PartialEq)]
pub struct Endpoint {
    pub module: ModulePath,
    /// With its type and its name.
    pub resource: Option<(String, String, Option<Key>)>,
}

pub struct Move {
    /// The calls that lead to the module which has the block. It holds in each instance of that.
    within: Vec<String>,
    from: Endpoint,
    to: Endpoint,
    pub location: Location,
}

pub struct Removal {
    within: Vec<String>,
    from: Endpoint,
    pub destroys: bool,
    pub location: Location,
}

#[derive(Default)]
pub struct Refactoring {
    moves: Vec<Move>,
    removals: Vec<Removal>,
}

pub fn key_of(value: &Value) -> Option<Key> {
    match value {
        Value::String(name) => Some(Key::Name(name.clone())),
        Value::Number(index) => Some(Key::Index(index.as_i64()?.try_into().ok()?)),
        _ => None,
    }
}

impl Endpoint {
    /// `None` unless the node is an address. `key` gives the meaning of what stands in brackets.
    pub fn read<E>(node: &Node, mut key: impl FnMut(&Node) -> Result<Option<Key>, E>) -> Result<Option<Self>, E> {
        let Node::Traversal(root, accesses) = node else { return Ok(None) };
        let Node::Variable(first) = &**root else { return Ok(None) };
        let mut steps = vec![(first.clone(), None)];
        for access in accesses {
            match (access, steps.last_mut()) {
                (Access::Attribute(name), _) => steps.push((name.clone(), None)),
                (Access::Index(index), Some((_, free @ None))) => match key(index)? {
                    None => return Ok(None),
                    found => *free = found,
                },
                _ => return Ok(None),
            }
        }
        let (mut module, mut rest) = (ModulePath::default(), &steps[..]);
        while let [(word, None), call, after @ ..] = rest
            && word == "module"
        {
            (module, rest) = (module.child(&call.0, call.1.clone()), after);
        }
        Ok(match rest {
            [] => Some(Self { module, resource: None }),
            // No record has such a type, so a block that names it does nothing.
            [(word, None), (type_name, None), (name, key)] if word == "data" => Some(Self {
                module,
                resource: Some((format!("{}{type_name}", Mode::Data.prefix()), name.clone(), key.clone())),
            }),
            [(type_name, None), (name, key)] => {
                Some(Self { module, resource: Some((type_name.clone(), name.clone(), key.clone())) })
            }
            _ => None,
        })
    }

    fn constant(item: &Item) -> Result<Self, SourceError> {
        let key = |node: &Node| Ok::<_, Infallible>(node.constant().ok().as_ref().and_then(key_of));
        let Ok(found) = Self::read(&item.reference()?, key);
        found.ok_or_else(|| item.error("expected a resource or a module, such as aws_vpc.main or module.net[0]"))
    }

    /// `None` for a module.
    pub fn address(&self) -> Option<Address> {
        let (type_name, name, key) = self.resource.clone()?;
        Some(Address { module: self.module.clone(), mode: Mode::Managed, type_name, name, key })
    }

    fn is_data(&self) -> Option<bool> {
        Some(self.resource.as_ref()?.0.starts_with(Mode::Data.prefix()))
    }

    fn last_key(&self) -> Option<&Key> {
        match &self.resource {
            Some((.., key)) => key.as_ref(),
            None => self.module.0.last()?.1.as_ref(),
        }
    }
}

/// The part of a module path that is the instance of `within`, and the rest.
type Split<'a> = (&'a [(String, Option<Key>)], &'a [(String, Option<Key>)]);

fn split<'a>(address: &'a Address, within: &[String]) -> Option<Split<'a>> {
    let (outer, inner) = address.module.0.split_at_checked(within.len())?;
    outer.iter().map(|(name, _)| name).eq(within).then_some((outer, inner))
}

impl Move {
    fn read(block: &Block, within: &[String]) -> Result<Self, SourceError> {
        block.body.allow_only(&["from", "to"], "a moved block")?;
        let (Some(from), Some(to)) = (block.body.get("from"), block.body.get("to")) else {
            return Err(block.location.error("a moved block takes from and to"));
        };
        let (from, to) = (Endpoint::constant(from)?, Endpoint::constant(to)?);
        if from.is_data() != to.is_data() || from == to {
            return Err(block.location.error("from and to must be two resources, two data sources or two modules"));
        }
        Ok(Self { within: within.to_vec(), from, to, location: block.location.clone() })
    }

    /// With a key at either end, both ends are instances. Otherwise each instance keeps its key.
    fn is_of_instance(&self) -> bool {
        self.from.last_key().or(self.to.last_key()).is_some()
    }

    /// Whether either end is the address's resource, or an instance of it.
    fn names_resource(&self, address: &Address) -> bool {
        let Some((_, inner)) = split(address, &self.within) else { return false };
        [&self.from, &self.to].iter().any(|end| {
            let is_same = |(type_name, name, _): &(_, _, _)| (type_name, name) == (&address.type_name, &address.name);
            end.module.0 == inner && end.resource.as_ref().is_some_and(is_same)
        })
    }

    /// Whether it moves an instance of the call that these names lead to, or to one.
    fn names_instance_of(&self, calls: &[&str]) -> bool {
        let is_call = |end: &&Endpoint| {
            let names = self.within.iter().map(String::as_str).chain(end.module.names());
            end.resource.is_none() && names.eq(calls.iter().copied())
        };
        self.is_of_instance() && [&self.from, &self.to].iter().any(is_call)
    }

    fn apply(&self, address: &Address) -> Option<Address> {
        let (outer, inner) = split(address, &self.within)?;
        let (from, mut moved) = (&self.from.module.0[..], address.clone());
        let mut path = [outer, &self.to.module.0].concat();
        if let (Some((type_name, name, key)), Some(to)) = (&self.from.resource, &self.to.resource) {
            let is_same = (inner, &address.type_name, &address.name) == (from, type_name, name);
            (is_same && (!self.is_of_instance() || *key == address.key)).then_some(())?;
            (moved.type_name, moved.name) = (to.0.clone(), to.1.clone());
            if self.is_of_instance() {
                moved.key.clone_from(&to.2);
            }
        } else {
            let ((call, before), (own, rest)) = (from.split_last()?, inner.split_at_checked(from.len())?);
            let (own_call, own_before) = own.split_last()?;
            (own_before == before && own_call.0 == call.0 && (!self.is_of_instance() || own_call == call))
                .then_some(())?;
            if !self.is_of_instance() {
                path.last_mut()?.1.clone_from(&own_call.1);
            }
            path.extend_from_slice(rest);
        }
        Some(Address { module: ModulePath(path), ..moved })
    }
}

impl Removal {
    fn read(block: &Block, within: &[String]) -> Result<Self, SourceError> {
        block.body.allow_only(&["from", "lifecycle"], "a removed block")?;
        let item = block.body.get("from").ok_or_else(|| block.location.error("a removed block takes from"))?;
        let from = Endpoint::constant(item)?;
        if from.last_key().is_some() || from.module.0.iter().any(|(_, key)| key.is_some()) {
            return Err(item.error("takes no instance keys"));
        }
        let lifecycle = block.body.only_block("lifecycle")?.map(|it| it.body).unwrap_or_default();
        lifecycle.allow_only(&["destroy"], "this lifecycle block")?;
        let destroys = flag(lifecycle.get("destroy"))? == Some(true);
        Ok(Self { within: within.to_vec(), from, destroys, location: block.location.clone() })
    }

    fn covers(&self, address: &Address) -> bool {
        let (block, from) = (address.block(), &self.from.module.0);
        split(&block, &self.within).is_some_and(|(_, inner)| match &self.from.resource {
            Some((type_name, name, _)) => (inner, &block.type_name, &block.name) == (from, type_name, name),
            None => inner.starts_with(from),
        })
    }
}

impl Refactoring {
    pub fn read(tree: &Tree) -> Result<Self, SourceError> {
        let mut all = Self::default();
        for branch in &tree.branches {
            let first = all.moves.len();
            for block in &branch.module.moves {
                let new = Move::read(block, &branch.path)?;
                if let Some(rival) = all.moves[first..].iter().find(|it| (it.from == new.from) != (it.to == new.to)) {
                    let end = if rival.from == new.from { "from" } else { "to" };
                    return Err(new
                        .location
                        .error(format!("ambiguous: the block at {} has the same {end}", rival.location)));
                }
                all.moves.push(new);
            }
            for block in &branch.module.removals {
                all.removals.push(Removal::read(block, &branch.path)?);
            }
        }
        // An instance that is moved by itself must leave before its resource or its module takes the others along.
        all.moves.sort_by_key(|it| (it.from.resource.is_none(), !it.is_of_instance()));
        Ok(all)
    }

    /// The block that moves something away from this address.
    pub fn move_from(&self, address: &Address) -> Option<&Move> {
        self.moves.iter().find(|it| it.apply(address).is_some())
    }

    /// Of several, one that spares the object.
    pub fn removal_of(&self, address: &Address) -> Option<&Removal> {
        self.removals.iter().filter(|it| it.covers(address)).min_by_key(|it| it.destroys)
    }

    /// The addresses that an object passes through, the last of which is where it belongs now. Each block is followed
    /// once at most, so a circle of them ends.
    pub fn route(&self, start: &Address, tree: &Tree) -> Vec<Address> {
        let (mut route, mut unused) = (Vec::new(), Vec::from_iter(&self.moves));
        loop {
            let address = route.last().unwrap_or(start);
            let explicit = unused.iter().enumerate().find_map(|(at, it)| Some((at, it.apply(address)?)));
            let next = match explicit {
                Some((at, moved)) => {
                    unused.remove(at);
                    moved
                }
                None => self.with_implied_moves(address, start, tree),
            };
            if next == *address {
                return route;
            }
            route.push(next);
        }
    }

    /// When `count` comes or goes, the only instance becomes the first, or the first the only one. As in OpenTofu, that
    /// holds only for a block that the object was in at the `start`, and that no `moved` block speaks for.
    fn with_implied_moves(&self, address: &Address, start: &Address, tree: &Tree) -> Address {
        let follow = |key: &mut Option<Key>, body: &Body| match (&key, body.get("count"), body.get("for_each")) {
            (None, Some(_), _) => *key = Some(Key::Index(0)),
            (Some(Key::Index(0)), None, None) => *key = None,
            _ => {}
        };
        let (calls, first_calls) = (Vec::from_iter(address.module.names()), Vec::from_iter(start.module.names()));
        let (mut moved, mut branch) = (address.clone(), &tree.branches[0]);
        for (depth, (name, key)) in moved.module.0.iter_mut().enumerate() {
            let (Some(child), path) = (branch.children.get(name), &calls[..=depth]) else { return address.clone() };
            if first_calls.starts_with(path) && !self.moves.iter().any(|it| it.names_instance_of(path)) {
                follow(key, &branch.module.calls[name].body);
            }
            branch = &tree.branches[*child];
        }
        let is_free = address.block() == start.block() && !self.moves.iter().any(|it| it.names_resource(address));
        if let (Some(resource), true) =
            (branch.module.resources.get(&format!("{}.{}", address.type_name, address.name)), is_free)
        {
            follow(&mut moved.key, &resource.block.body);
        }
        moved
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{source::files::InMemory, terraform::config::tree::Place};

    #[test]
    fn an_address_follows_chains_modules_and_counts() {
        let moved = |from: &str, to: &str| format!("moved {{\nfrom = {from}\nto = {to}\n}}\n");
        let root = [
            moved("t.b", "module.m[0].t.old"),
            moved("t.a", "t.b"),
            moved("t.a[1]", r#"t.keyed["x"]"#),
            moved("t.gone", "u.other"),
            moved("module.first", "module.m"),
            moved("t.chosen[1]", "t.chosen"),
            moved("data.t.a", "data.t.b"),
            "resource \"t\" \"chosen\" {}\n".into(),
            "module \"m\" {\nsource = \"./m\"\ncount = 2\n}\nresource \"t\" \"single\" {}".into(),
        ];
        let child = moved("t.old", "t.new") + "resource \"t\" \"new\" { count = 1 }";
        let files = InMemory::new(&[("r/main.tf", &root.concat()), ("r/m/main.tf", &child)]);
        let mut tree = Tree::of_root(&files, &["r".into()]).unwrap();
        tree.add(&files, 0, "m", Place::Local("./m")).unwrap();
        let refactoring = Refactoring::read(&tree).unwrap();
        for (from, to) in [
            ("t.a", "module.m[0].t.new"),
            ("t.a[2]", "module.m[0].t.new[2]"),
            ("t.a[1]", r#"t.keyed["x"]"#),
            ("t.gone[3]", "u.other[3]"),
            ("module.first[1].t.old", "module.m[1].t.new"),
            ("t.chosen[0]", "t.chosen[0]"),
            ("t.chosen[1]", "t.chosen"),
            ("module.m.t.x", "module.m[0].t.x"),
            ("t.single[0]", "t.single"),
            ("t.single[1]", "t.single[1]"),
            ("module.firsts.t.a", "module.firsts.t.a"),
        ] {
            let last = refactoring.route(&from.parse().unwrap(), &tree).pop();
            assert_eq!(last.map_or(from.to_owned(), |it| it.to_string()), to, "{from}");
        }
    }
}
