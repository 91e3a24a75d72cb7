//! Whether names are legal in Kubernetes, and lead back to the provider's.

use std::collections::HashMap;

use crate::{
    schema::{
        Block, Shape,
        names::{self, KindName},
    },
    value::Path,
};

/// Who uses each name in one API group, in lower case because kubectl ignores case.
#[derive(Default)]
pub struct Register(HashMap<(Space, String), Vec<String>>);

/// The API server keeps kinds apart from list kinds, and plurals from singulars.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Space {
    Kinds,
    Resources,
}

fn uses(name: &KindName) -> [(&'static str, Space, &str); 4] {
    [
        ("kind", Space::Kinds, &name.kind),
        ("list kind", Space::Kinds, &name.list_kind),
        ("plural", Space::Resources, &name.plural),
        ("singular", Space::Resources, &name.singular),
    ]
}

fn user(role: &str, name: &KindName) -> String {
    format!("the {role} of {}", if name.type_name.is_empty() { &name.kind } else { &name.type_name })
}

impl Register {
    pub fn new<'a>(group: impl IntoIterator<Item = &'a KindName>) -> Self {
        let mut register = Self::default();
        for name in group {
            for (role, space, word) in uses(name) {
                register.0.entry((space, word.to_lowercase())).or_default().push(user(role, name));
            }
        }
        register
    }

    pub fn faults(&self, name: &KindName) -> Vec<String> {
        let faults = uses(name).into_iter().filter_map(|(role, space, word)| {
            let lower = word.to_lowercase();
            if !names::is_label(&lower) || !word.is_ascii() || !word.starts_with(char::is_alphabetic) {
                return Some(format!("the {role} {word:?} is not a letter and then letters, digits and hyphens"));
            }
            let other = self.0.get(&(space, lower))?.iter().find(|other| **other != user(role, name))?;
            Some(format!("the {role} {word} is also {other}"))
        });
        faults.collect()
    }
}

/// Says so if another type took the kind that an author would expect.
pub fn renaming(name: &KindName) -> Option<String> {
    let expected = names::natural_kind(&name.type_name);
    let is_renamed = !name.type_name.is_empty() && expected != name.kind;
    is_renamed.then(|| format!("its kind is {}, because {expected} is taken or too long", name.kind))
}

#[derive(Default)]
pub struct Fields {
    pub faults: Vec<String>,
    pub renamings: Vec<String>,
}

pub fn fields(block: &Block) -> Fields {
    let mut found = Fields::default();
    found.block(block, &Path::default());
    found
}

impl Fields {
    fn block(&mut self, block: &Block, outer: &Path) {
        let mut owners = HashMap::new();
        for field in block.fields() {
            let (name, path) = (&field.name, outer.child(&field.key));
            if let Some(first) = owners.insert(&field.key, name) {
                self.faults.push(format!("{path}: two fields, {first} and {name}, have this name"));
            } else if field.key.is_empty() {
                self.faults.push(format!("{path}: the field {name:?} has no name in a manifest"));
            } else if block.by_name(name).is_none_or(|back| back.key != field.key) {
                self.faults.push(format!("{path}: {name} does not lead back to this field"));
            } else if field.key != names::camel(name) {
                self.renamings
                    .push(format!("{path} keeps its name, because two fields would be {}", names::camel(name)));
            }
            self.shape(&field.shape, &path);
        }
    }

    fn shape(&mut self, shape: &Shape, path: &Path) {
        match shape {
            Shape::Object(block) => self.block(block, path),
            Shape::List(item) | Shape::Set(item) | Shape::Map(item) => self.shape(item, path),
            Shape::Tuple(items) => items.iter().for_each(|item| self.shape(item, path)),
            Shape::String | Shape::Number | Shape::Bool | Shape::Dynamic => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::{
        Field, Nesting,
        fixtures::{STRING, attribute},
    };

    #[test]
    fn a_name_that_is_used_twice_or_is_illegal_is_a_fault() {
        let mut group = names::kinds(["x_café", "x_rule", "x_site"]);
        group[1].list_kind = "SITE".to_owned();
        let register = Register::new(&group);
        assert_eq!(register.faults(&group[0]).len(), 4);
        assert_eq!(register.faults(&group[1]), ["the list kind SITE is also the kind of x_site"]);
        assert_eq!(register.faults(&group[2]), ["the kind Site is also the list kind of x_rule"]);
    }

    #[test]
    fn a_settled_clash_is_a_note_and_an_open_one_a_fault() {
        let inside =
            Block::new(["rule_1", "rule1", "twin", "twin", "_"].map(|name| attribute(name, STRING, "o")).into());
        let found = fields(&Block::new(vec![Field::block("ip_set", Nesting::Map, inside, 0, 0)]));
        assert_eq!(
            found.faults,
            [
                r#"ipSet[""]: the field "_" has no name in a manifest"#,
                "ipSet.twin: two fields, twin and twin, have this name"
            ]
        );
        assert_eq!(found.renamings, ["ipSet.rule_1 keeps its name, because two fields would be rule1"]);
    }
}
