//! `--filter`: the arguments of the provider's list, and the conditions that each object must then meet.

use std::str::FromStr;

use anyhow::{Context as _, bail, ensure};
use serde_json::{Value as Json, json};
use wildmatch::WildMatch;

use crate::{
    schema::{Block, Field, Shape},
    value::{Path, Step, Value},
};

#[derive(Clone)]
pub struct Filter {
    field: Path,
    value: String,
}

impl FromStr for Filter {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // A quoted key may hold an equals sign too.
        let split = |(at, _)| Some(Self { field: text[..at].parse().ok()?, value: text[at + 1..].to_owned() });
        let found = text.match_indices('=').find_map(|found: (usize, &str)| split(found));
        found.ok_or(r#"expected FIELD=VALUE, such as name=web-* or tags["cost:center"]=7"#)
    }
}

pub struct Filters {
    /// In a manifest's spelling.
    pub arguments: Json,
    /// Each field must match one of its patterns.
    conditions: Vec<(Path, Vec<WildMatch>)>,
}

impl Filters {
    /// `list` has the arguments of the provider's list, which come before the fields of the `object`.
    pub fn sort(filters: &[Filter], list: &Block, object: &Block) -> anyhow::Result<Self> {
        let mut sorted = Self { arguments: json!({}), conditions: Vec::new() };
        for Filter { field, value } in filters {
            let added = match field_of(list, field) {
                Ok(_) => put(list, field, value, &mut sorted.arguments),
                Err(_) => sorted.require(object, field, value),
            };
            added.map_err(|error| match Vec::from_iter(list.fields().iter().map(|it| it.key.as_str())).join(", ") {
                keys if keys.is_empty() => anyhow::anyhow!("--filter {field}: {error}"),
                keys => anyhow::anyhow!("--filter {field}: {error} (the provider's list takes {keys})"),
            })?;
        }
        let missing = list.fields().iter().filter(|it| it.required && sorted.arguments[&it.key].is_null());
        let missing = Vec::from_iter(missing.map(|field| format!("--filter {}=VALUE", field.key)));
        ensure!(missing.is_empty(), "the provider lists this kind only with {}", missing.join(" "));
        Ok(sorted)
    }

    fn require(&mut self, object: &Block, field: &[Step], value: &str) -> anyhow::Result<()> {
        let (path, pattern) = (Path(spelled_in(object, field)?), WildMatch::new(value));
        match self.conditions.iter_mut().find(|(known, _)| *known == path) {
            Some((_, patterns)) => patterns.push(pattern),
            None => self.conditions.push((path, vec![pattern])),
        }
        Ok(())
    }

    pub fn admit(&self, view: &Value) -> bool {
        self.conditions.iter().all(|(path, patterns)| patterns.iter().any(|pattern| matches(view, path, pattern)))
    }
}

/// The field with which a path begins, in the manifest's spelling or the provider's, and the rest of the path.
fn field_of<'b, 'p>(block: &'b Block, path: &'p [Step]) -> anyhow::Result<(&'b Field, &'p [Step])> {
    let name = path.first().and_then(Step::text).context("name one of the fields inside")?;
    let field = block.by_key(name).or_else(|| block.by_name(name)).with_context(|| match block.suggest(name) {
        Some(near) => format!("there is no field {name}; did you mean {near}?"),
        None => format!("there is no field {name}"),
    })?;
    Ok((field, &path[1..]))
}

fn put(block: &Block, path: &[Step], value: &str, into: &mut Json) -> anyhow::Result<()> {
    let (field, rest) = field_of(block, path)?;
    put_value(field.written_shape(), rest, value, &mut into[&field.key])
}

/// A repeated value adds to a list. A list of blocks without an index means its first.
fn put_value(shape: &Shape, path: &[Step], value: &str, slot: &mut Json) -> anyhow::Result<()> {
    match (shape, path) {
        (Shape::Object(block), _) => put(block, path, value, slot),
        (Shape::List(item) | Shape::Set(item), _) => {
            let mut items = slot.as_array().cloned().unwrap_or_default();
            let (at, rest) = match path {
                [Step::Index(at), rest @ ..] => (*at, rest),
                [] => (items.len(), path),
                _ => (0, path),
            };
            items.extend((at == items.len()).then_some(Json::Null));
            put_value(item, rest, value, items.get_mut(at).context("the list has no items before this one")?)?;
            *slot = items.into();
            Ok(())
        }
        (Shape::Map(item), [Step::Name(key) | Step::Key(key), rest @ ..]) => {
            put_value(item, rest, value, &mut slot[key])
        }
        (_, []) if slot.is_null() => {
            *slot = value.into();
            Ok(())
        }
        (_, []) => bail!("it takes one value"),
        _ => bail!("it has no fields inside"),
    }
}

/// The path to a text, a number or a bool, as a view has it.
fn spelled_in(block: &Block, path: &[Step]) -> anyhow::Result<Vec<Step>> {
    let (field, rest) = field_of(block, path)?;
    ensure!(!field.sensitive && !field.write_only, "{} is secret", field.key);
    Ok([vec![Step::Name(field.key.clone())], spelled(field.written_shape(), rest)?].concat())
}

fn spelled(shape: &Shape, path: &[Step]) -> anyhow::Result<Vec<Step>> {
    match (shape, path) {
        (Shape::Object(block), _) => spelled_in(block, path),
        (Shape::List(item) | Shape::Set(item), [step @ Step::Index(_), rest @ ..])
        | (Shape::Map(item), [step, rest @ ..]) => Ok([vec![step.clone()], spelled(item, rest)?].concat()),
        (Shape::List(item) | Shape::Set(item), _) => spelled(item, path),
        (Shape::Map(_), []) => bail!("name one of its keys"),
        (Shape::Dynamic | Shape::Tuple(_), _) | (_, []) => Ok(path.to_vec()),
        _ => bail!("it has no fields inside"),
    }
}

/// A list matches if one of its items does. What is not set matches only the empty pattern.
fn matches(value: &Value, path: &[Step], pattern: &WildMatch) -> bool {
    match (value.items(), path) {
        (Some(items), [Step::Index(at), rest @ ..]) => matches(items.get(*at).unwrap_or(&Value::Null), rest, pattern),
        (Some([]), _) => matches(&Value::Null, path, pattern),
        (Some(items), _) => items.iter().any(|item| matches(item, path, pattern)),
        (None, [step, rest @ ..]) => matches(value.get(step.text().unwrap_or_default()), rest, pattern),
        (None, []) => value.to_text().map_or(pattern.pattern_chars().is_empty(), |text| pattern.matches(&text)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        schema::{Nesting, fixtures::pool},
        value::Type,
    };

    fn sorted(filters: &[&str]) -> anyhow::Result<Filters> {
        let texts = Type::List(Type::String.into());
        let inner = Block::new(vec![Field::attribute("name", &Type::String), Field::attribute("values", &texts)]);
        let list = Block::new(vec![
            Field::attribute("path_prefix", &Type::String),
            Field::block("filter", Nesting::List, inner, 0, 0),
        ]);
        Filters::sort(&Vec::from_iter(filters.iter().map(|text| text.parse().unwrap())), &list, &pool().block)
    }

    #[test]
    fn arguments_go_to_the_provider() {
        let given = ["path_prefix=/a=b", "filter.name=x", "filter.values=1", "filter.values=2", "filter[1].name=y"];
        let expected = json!({"pathPrefix": "/a=b", "filter": [{"name": "x", "values": ["1", "2"]}, {"name": "y"}]});
        assert_eq!(sorted(&given).unwrap().arguments, expected);
    }

    #[test]
    fn each_field_must_match_one_of_its_patterns() {
        let view = Value::from(&json!({"name": "web-1", "nodeConfig": {"diskSizeGb": 20}, "labels": {"a=b": "c"}}));
        for (filters, expected) in [
            (&["name=web-*", "node_config.disk_size_gb=20"][..], true),
            (&["name=web-*", "nodeConfig.diskSizeGb=2"], false),
            (&["name=db", "name=web-?"], true),
            (&[r#"labels["a=b"]=c"#, "labels.team="], true),
            (&["labels.team=*"], false),
        ] {
            assert_eq!(sorted(filters).unwrap().admit(&view), expected, "{filters:?}");
        }
    }

    #[test]
    fn a_mistake_is_refused_and_does_not_just_match_nothing() {
        for (filters, complaint) in [
            (&["nme=x"][..], "did you mean name?"),
            (&["name.x=y"], "no fields inside"),
            (&["labels=x"], "one of its keys"),
            (&["password=x"], "is secret"),
            (&["pathPrefix=a", "pathPrefix=b"], "one value"),
            (&["filter[2].name=a"], "no items before"),
        ] {
            assert!(sorted(filters).err().unwrap().to_string().contains(complaint), "{filters:?}");
        }
    }
}
