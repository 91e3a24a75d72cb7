//! Compares two schemas by what a manifest can write and read. How the provider declares a field does not count.

use super::{
    finding::{Difference::*, Finding, Sort},
    successor,
};
use crate::{
    schema::{Block, Field, Shape},
    status::{AT_PROVIDER, FOR_PROVIDER},
};

pub fn compare(sort: Sort, old: &Block, new: &Block) -> Vec<Finding> {
    let mut walk = Walk { sort, found: Vec::new() };
    if new.deprecated && !old.deprecated {
        walk.found.push(Finding::note(Deprecated, "", "deprecated"));
    }
    let top = Traits { writable: true, sensitive: false };
    walk.block(old, new, &FieldPair { path: String::new(), old: top, new: top });
    walk.found
}

struct Walk {
    sort: Sort,
    found: Vec<Finding>,
}

/// What a field has of itself or from those around it.
#[derive(Clone, Copy)]
struct Traits {
    writable: bool,
    sensitive: bool,
}

struct FieldPair {
    path: String,
    old: Traits,
    new: Traits,
}

impl FieldPair {
    fn of(&self, old: &Field, new: &Field) -> Self {
        let traits = |outer: Traits, field: &Field| {
            // The plugin SDK declares every id as optional, and refuses one that is set.
            let is_own_id = self.path.is_empty() && field.name == "id" && field.computed;
            Traits {
                writable: outer.writable && !field.is_computed_only() && !is_own_id,
                sensitive: outer.sensitive || field.sensitive || field.write_only,
            }
        };
        Self { path: format!("{}.{}", self.path, old.key), old: traits(self.old, old), new: traits(self.new, new) }
    }

    fn items(&self) -> Self {
        Self { path: format!("{}[*]", self.path), ..*self }
    }
}

impl Walk {
    fn name(&self, place: &FieldPair, writable: bool) -> String {
        let root = match (self.sort, writable) {
            (Sort::DataSource | Sort::EphemeralResource, true) => "arguments",
            (Sort::DataSource | Sort::EphemeralResource, false) => "result",
            (Sort::Resource, false) => AT_PROVIDER,
            _ => FOR_PROVIDER,
        };
        format!("{root}{}", place.path)
    }

    fn block(&mut self, old: &Block, new: &Block, outer: &FieldPair) {
        for field in old.fields() {
            match new.by_key(&field.key) {
                Some(kept) => self.field(field, kept, outer),
                None => {
                    let place = outer.of(field, field);
                    let name = self.name(&place, place.old.writable);
                    self.found.push(Finding::removed(&name, successor::of_field(field, old, new)));
                }
            }
        }
        for field in new.fields().iter().filter(|field| old.by_key(&field.key).is_none()) {
            let place = outer.of(field, field);
            let name = self.name(&place, place.new.writable);
            self.found.push(if field.required && outer.old.writable && place.new.writable {
                Finding::breaking(BecameRequired, &name, "new, and required")
            } else {
                Finding::note(Added, &name, "added")
            });
        }
    }

    fn field(&mut self, old: &Field, new: &Field, outer: &FieldPair) {
        let place = outer.of(old, new);
        let name = self.name(&place, place.old.writable || new.required && place.new.writable);
        // What a field only inherits is said once, of the field around it.
        if outer.old.writable && outer.new.writable {
            if place.old.writable && !place.new.writable {
                self.found.push(Finding::breaking(BecameReadOnly, &name, "can no longer be set"));
            } else if new.required && !old.required {
                self.found.push(Finding::breaking(BecameRequired, &name, "now required"));
            }
            self.found.extend(tighter_limits(old, new).map(|limit| Finding::breaking(ItemLimit, &name, limit)));
        }
        if outer.old.sensitive == outer.new.sensitive && place.old.sensitive != place.new.sensitive {
            self.found.push(sensitivity(self.sort, &name, place.new.sensitive));
        }
        if new.deprecated && !old.deprecated {
            self.found.push(Finding::note(Deprecated, &name, "deprecated"));
        }
        self.shape(old.written_shape(), new.written_shape(), &place);
    }

    fn shape(&mut self, old: &Shape, new: &Shape, place: &FieldPair) {
        use Shape::{Dynamic, List, Map, Object, Set};
        let name = self.name(place, place.old.writable);
        let retyped = || format!("was {}, now {}", described(old), described(new));
        match (old, new) {
            (Object(old), Object(new)) => self.block(old, new, place),
            (Object(_), List(item) | Set(item)) if item.as_object().is_some() => {
                self.found.push(Finding::breaking(BecameList, &name, retyped()));
                self.shape(old, item, place);
            }
            (List(item) | Set(item), Object(_)) if item.as_object().is_some() => {
                self.found.push(Finding::breaking(BecameObject, &name, retyped()));
                self.shape(item, new, &place.items());
            }
            (List(before) | Set(before), List(after) | Set(after)) | (Map(before), Map(after)) => {
                if matches!((old, new), (List(_), Set(_))) {
                    self.found.push(Finding::note(BecameUnordered, &name, "no longer keeps its order"));
                }
                self.shape(before, after, &place.items());
            }
            _ if old.ty() == new.ty() => {}
            (_, Dynamic) => self.found.push(Finding::note(Retyped, &name, retyped())),
            _ => self.found.push(Finding::breaking(Retyped, &name, retyped())),
        }
    }
}

/// A least number of one is said as "required", and a greatest number of one as "an object".
fn tighter_limits(old: &Field, new: &Field) -> impl Iterator<Item = String> {
    let is_list = |field: &Field| field.written_shape().as_object().is_none();
    let needs_more = new.min_items > old.min_items.max(1);
    let takes_fewer =
        is_list(old) && is_list(new) && new.max_items > 0 && (old.max_items == 0 || new.max_items < old.max_items);
    let least = needs_more.then(|| format!("now needs at least {} items", new.min_items));
    least.into_iter().chain(takes_fewer.then(|| format!("now takes at most {} items", new.max_items)))
}

/// Only a resource has a status and a Secret for a value to move between.
fn sensitivity(sort: Sort, name: &str, is_sensitive: bool) -> Finding {
    match (sort, is_sensitive) {
        (Sort::Resource, true) => {
            Finding::breaking(BecameSensitive, name, "now sensitive, so the status leaves it out")
        }
        (Sort::Resource, false) => {
            Finding::breaking(NoLongerSensitive, name, "no longer sensitive, so the status may show it")
        }
        (_, true) => Finding::note(BecameSensitive, name, "now sensitive"),
        (_, false) => Finding::note(NoLongerSensitive, name, "no longer sensitive"),
    }
}

fn described(shape: &Shape) -> String {
    match shape {
        Shape::Dynamic => "any value".to_owned(),
        Shape::Bool => "a bool".to_owned(),
        Shape::Tuple(items) => format!("a list of [{}]", Vec::from_iter(items.iter().map(described)).join(", ")),
        other => other.ty().to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::{
        Nesting::{self, List, Set, Single},
        fixtures::{NUMBER, STRING, attribute, flagged, pool},
    };

    fn text(flags: &str) -> Field {
        attribute("a_b", STRING, flags)
    }

    fn typed(ty: &str) -> Field {
        attribute("a_b", ty, "o")
    }

    fn rule(nesting: Nesting, min: usize, max: usize, inside: Field) -> Field {
        Field::block("rule", nesting, Block::new(vec![inside]), min, max)
    }

    fn nested(nesting: Nesting, flags: &str, inside: Field) -> Field {
        flagged(Field::nested_attribute("rule", nesting, Block::new(vec![inside])), flags)
    }

    fn said(sort: Sort, old: Vec<Field>, new: Vec<Field>) -> String {
        let found = compare(sort, &Block::new(old), &Block::new(new));
        let line = |it: &Finding| format!("{}{:?} {}", if it.breaking { "!" } else { "" }, it.change, it.field);
        Vec::from_iter(found.iter().map(line)).join(", ").replace(FOR_PROVIDER, "spec").replace(AT_PROVIDER, "status")
    }

    #[test]
    fn each_change_of_a_field_is_named_once() {
        let objects = r#"["list",["object",{"a_b":"string"}]]"#;
        for (old, new, expected) in [
            (text("o"), text("r"), "!BecameRequired spec.aB"),
            (text("c"), text("r"), "!BecameRequired spec.aB"),
            (text("r"), text("oc"), ""),
            (text("oc"), text("c"), "!BecameReadOnly spec.aB"),
            (attribute("id", STRING, "oc"), attribute("id", STRING, "c"), ""),
            (text("c"), text("cs"), "!BecameSensitive status.aB"),
            (text("os"), text("o"), "!NoLongerSensitive spec.aB"),
            (text("os"), text("ow"), ""),
            (text("o"), Field { deprecated: true, ..text("o") }, "Deprecated spec.aB"),
            (text("o"), typed(NUMBER), "!Retyped spec.aB"),
            (text("o"), typed(r#""dynamic""#), "Retyped spec.aB"),
            (typed(r#""dynamic""#), text("o"), "!Retyped spec.aB"),
            (text("o"), typed(r#"["list","string"]"#), "!Retyped spec.aB"),
            (typed(r#"["map","string"]"#), typed(r#"["map","number"]"#), "!Retyped spec.aB[*]"),
            (typed(r#"["list","string"]"#), typed(r#"["set","string"]"#), "BecameUnordered spec.aB"),
            (typed(r#"["set","string"]"#), typed(r#"["list","string"]"#), ""),
            (rule(List, 0, 1, text("o")), rule(List, 0, 0, text("o")), "!BecameList spec.rule"),
            (rule(Set, 0, 0, text("o")), rule(Set, 0, 1, text("o")), "!BecameObject spec.rule"),
            (
                rule(List, 0, 1, text("o")),
                rule(List, 0, 2, text("r")),
                "!BecameList spec.rule, !BecameRequired spec.rule.aB",
            ),
            (rule(List, 0, 0, text("o")), rule(List, 1, 0, text("o")), "!BecameRequired spec.rule"),
            (rule(List, 1, 0, text("o")), rule(List, 2, 5, text("o")), "!ItemLimit spec.rule, !ItemLimit spec.rule"),
            (rule(List, 2, 5, text("o")), rule(List, 1, 6, text("o")), ""),
            (
                rule(List, 0, 0, text("c")),
                rule(List, 0, 0, attribute("a_b", NUMBER, "c")),
                "!Retyped status.rule[*].aB",
            ),
            // The same manifest shape, declared in another way.
            (rule(List, 0, 1, text("o")), nested(Single, "o", text("o")), ""),
            (rule(List, 0, 1, text("o")), rule(Set, 0, 1, text("o")), ""),
            (rule(List, 0, 0, text("r")), attribute("rule", objects, "oc"), ""),
            (rule(List, 0, 1, text("o")), attribute("rule", objects, "o"), "!BecameList spec.rule"),
            // What is inherited.
            (nested(List, "o", text("o")), nested(List, "c", text("c")), "!BecameReadOnly spec.rule"),
            (nested(List, "c", text("c")), nested(List, "oc", text("r")), ""),
            (nested(List, "o", text("o")), nested(List, "os", text("os")), "!BecameSensitive spec.rule"),
            (nested(List, "os", text("os")), nested(List, "os", text("o")), ""),
        ] {
            assert_eq!(said(Sort::Resource, vec![old.clone()], vec![new.clone()]), expected, "{old:?} to {new:?}");
        }
    }

    #[test]
    fn fields_come_and_go_under_the_root_of_their_sort() {
        let some = || vec![attribute("arn", STRING, "c"), attribute("name", STRING, "r"), rule(List, 0, 0, text("r"))];
        for (sort, old, new, expected) in [
            (Sort::Resource, some(), vec![], "!Removed status.arn, !Removed spec.name, !Removed spec.rule"),
            (Sort::Resource, vec![], some(), "Added status.arn, !BecameRequired spec.name, Added spec.rule"),
            (Sort::DataSource, some(), vec![], "!Removed result.arn, !Removed arguments.name, !Removed arguments.rule"),
            (Sort::ProviderConfig, vec![text("o")], vec![text("os")], "BecameSensitive spec.aB"),
        ] {
            assert_eq!(said(sort, old, new), expected);
        }
    }

    #[test]
    fn a_schema_does_not_differ_from_itself() {
        assert_eq!(compare(Sort::Resource, &pool().block, &pool().block), []);
    }
}
