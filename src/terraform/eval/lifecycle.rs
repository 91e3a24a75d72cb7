//! The `lifecycle` block.

use serde_json::{Value as Json, json};

use crate::{
    expression::tree::{Access, Node},
    schema::{Block, Shape},
    source::{Location, SourceError},
    statefile::address::Mode,
    terraform::{
        config::{
            module::{Resource, flag},
            syntax::{Body, Item},
        },
        suggestion,
    },
    value::{Path, Step, Value},
};

/// Only a managed resource has those after the first three.
const ARGUMENTS: [&str; 7] = [
    "enabled",
    "precondition",
    "postcondition",
    "create_before_destroy",
    "prevent_destroy",
    "ignore_changes",
    "replace_triggered_by",
];
pub const CREATE_FIRST: &str = "CreateFirst";

pub struct Lifecycle {
    pub spec: Json,
    pub prevents_destroy: bool,
    pub location: Option<Location>,
    pub body: Body,
}

impl Lifecycle {
    pub fn creates_first(&self) -> bool {
        self.spec["replaceOrder"] == CREATE_FIRST
    }

    /// Whether all or a part of the field with this key is in `ignore_changes`.
    pub fn ignores(&self, key: &str) -> bool {
        let mut paths = self.spec["ignoreChanges"].as_array().into_iter().flatten().filter_map(Json::as_str);
        paths.any(|path| {
            path == "*" || path.parse::<Path>().is_ok_and(|path| path.first().and_then(Step::text) == Some(key))
        })
    }
}

pub fn read(resource: &Resource, schema: &Block) -> Result<Lifecycle, SourceError> {
    let mut spec = json!({"unsetFields": "Enforce", "replaceOrder": "ReadersFirst"});
    let Some(block) = resource.block.body.only_block("lifecycle")? else {
        return Ok(Lifecycle { spec, prevents_destroy: false, location: None, body: Body::default() });
    };
    let body = &block.body;
    body.allow_only(if resource.mode == Mode::Managed { &ARGUMENTS } else { &ARGUMENTS[..3] }, "this lifecycle block")?;
    if flag(body.get("create_before_destroy"))? == Some(true) {
        spec["replaceOrder"] = CREATE_FIRST.into();
    }
    let prevents_destroy = flag(body.get("prevent_destroy"))? == Some(true);
    if prevents_destroy {
        spec["replace"] = "Never".into();
    }
    if let Some(item) = body.get("ignore_changes") {
        spec["ignoreChanges"] = ignored(item, schema)?.into();
    }
    Ok(Lifecycle { spec, prevents_destroy, location: Some(block.location), body: block.body })
}

fn ignored(item: &Item, schema: &Block) -> Result<Vec<String>, SourceError> {
    match item.reference()? {
        Node::Variable(word) if word == "all" => Ok(vec!["*".to_owned()]),
        Node::List(entries) => {
            let paths = entries.iter().map(|entry| {
                let steps = steps(entry).ok_or_else(|| item.error("expected paths such as tags[\"Owner\"]"))?;
                respelled(schema, &steps).map(|path| path.to_string()).map_err(|complaint| item.error(complaint))
            });
            paths.collect()
        }
        _ => Err(item.error("expected a list of arguments, or all")),
    }
}

fn steps(node: &Node) -> Option<Vec<Step>> {
    let step = |access: &Access| match access {
        Access::Attribute(name) | Access::Index(Node::Literal(Value::String(name))) => Some(Step::Key(name.clone())),
        Access::Index(Node::Literal(index)) => index.to_text()?.parse().ok().map(Step::Index),
        _ => None,
    };
    match node {
        Node::Variable(name) => Some(vec![Step::Key(name.clone())]),
        Node::Traversal(root, accesses) => {
            steps(root)?.into_iter().map(Some).chain(accesses.iter().map(step)).collect()
        }
        _ => None,
    }
}

fn respelled(block: &Block, steps: &[Step]) -> Result<Path, String> {
    let Some((first, mut rest)) = steps.split_first() else { return Ok(Path::default()) };
    let name = first.text().ok_or("an object has no indexes")?;
    let field = block.by_name(name).ok_or_else(|| {
        format!("there is no argument {name}{}", suggestion(name, block.fields().iter().map(|it| it.name.as_str())))
    })?;
    if field.is_wrapped() {
        rest = rest.strip_prefix(&[Step::Index(0)]).unwrap_or(rest);
    }
    let (mut path, mut shape) = (Path::default().child(&field.key), field.written_shape());
    while let (Shape::List(item) | Shape::Set(item) | Shape::Map(item), Some((step, after))) =
        (shape, rest.split_first())
    {
        (path, shape, rest) = (path.join(step.clone()), item, after);
    }
    path.0.extend(shape.as_object().map_or_else(|| Ok(Path(rest.to_vec())), |inner| respelled(inner, rest))?.0);
    Ok(path)
}
