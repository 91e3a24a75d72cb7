//! Takes a generated value through every form that the engine gives it.

use serde_json::{Value as Json, json};

use super::{
    sample::{Extent, Sample, generate},
    structure,
};
use crate::{
    manifest::config,
    schema::Schema,
    status::FOR_PROVIDER,
    value::{Path, Step, Value, json as stored, msgpack},
};

/// `root` is the schema of the CRD. The error says where the value was first refused or changed.
pub fn survives(schema: &Schema, root: &Json, seed: u64) -> Result<(), String> {
    let config = generate(&schema.block, Extent::Config, seed)?;
    let manifest = json!({"spec": {"forProvider": config.view.reveal()}});
    first(structure::losses(root, &manifest))?;
    let written = config::convert(&schema.block, &Value::from(&manifest["spec"]["forProvider"]), FOR_PROVIDER);
    first(written.problems.into_iter().map(|problem| problem.message))?;
    same("from the manifest to the config", &config.wire, &schema.block.fill_absent(written.value))?;
    there_and_back(schema, &config)?;

    let state = generate(&schema.block, Extent::State, seed)?;
    let shown = there_and_back(schema, &state)?.public();
    if has_state(root) { first(structure::losses(root, &json!({"status": {"atProvider": shown}}))) } else { Ok(()) }
}

/// A provider config shows none.
fn has_state(root: &Json) -> bool {
    root["properties"]["status"]["properties"].get("atProvider").is_some()
}

/// Returns the view that came back.
fn there_and_back(schema: &Schema, sample: &Sample) -> Result<Value, String> {
    let received = msgpack::encode(&sample.wire, &schema.ty).and_then(|sent| msgpack::decode(&sent, &schema.ty));
    let received = received.map_err(|error| format!("on the wire: {error}"))?;
    same("on the wire", &sample.wire, &received)?;
    let loaded = stored::encode(&received, &schema.ty).and_then(|it| stored::decode(it.get().as_bytes(), &schema.ty));
    let loaded = loaded.map_err(|error| format!("in the record: {error}"))?;
    same("in the record", &sample.wire, &loaded)?;
    let view = schema.block.view(&loaded);
    same("on the way back to the manifest", &sample.view, &view).map(|()| view)
}

fn first(faults: impl IntoIterator<Item = String>) -> Result<(), String> {
    faults.into_iter().next().map_or(Ok(()), Err)
}

fn same(leg: &str, sent: &Value, found: &Value) -> Result<(), String> {
    if sent == found { Ok(()) } else { Err(format!("{} changed {leg}", difference(sent, found, Path::default()))) }
}

/// The deepest path that holds the first difference.
fn difference(sent: &Value, found: &Value, path: Path) -> Path {
    let in_entries =
        sent.entries().into_iter().flatten().map(|(key, it)| (Step::Name(key.clone()), it, found.get(key)));
    let items = sent.items().into_iter().flatten().zip(found.items().into_iter().flatten());
    let in_items = items.enumerate().map(|(index, (sent, found))| (Step::Index(index), sent, found));
    match in_entries.chain(in_items).find(|(_, sent, found)| sent != found) {
        Some((step, sent, found)) => difference(sent, found, path.join(step)),
        None => path,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        crd::{Origin, resource_crd},
        schema::{
            Block, Field, Nesting,
            fixtures::{STRING, attribute, flagged, pool},
            names,
        },
    };

    fn outcome(block: Block, seed: u64) -> Result<(), String> {
        let crd = resource_crd(Origin { provider: "x", version: "1.0.0" }, &names::kinds(["x_y"])[0], &block);
        survives(&Schema::new(0, block), &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], seed)
    }

    #[test]
    fn every_nesting_mode_and_type_survives() {
        let odd = r#"["tuple",["dynamic",["set","bool"],["map",["object",{"a_b":["list","number"]}]]]]"#;
        let inside = Block::new([pool().block.fields(), &[attribute("odd_one", odd, "o")]].concat());
        let modes = [Nesting::Single, Nesting::Group, Nesting::List, Nesting::Set, Nesting::Map];
        let fields = modes.into_iter().enumerate().flat_map(|(n, mode)| {
            let nested = flagged(Field::nested_attribute(&format!("nested_{n}"), mode, inside.clone()), "o");
            let block = |name: &str, min, max| Field::block(&format!("{name}_{n}"), mode, inside.clone(), min, max);
            [nested, block("block", 0, 0), block("one", 1, 1)]
        });
        let block = Block::new(fields.collect());
        (0..20).for_each(|seed| assert_eq!(outcome(block.clone(), seed), Ok(()), "seed {seed}"));
    }

    #[test]
    fn a_type_that_no_manifest_can_satisfy_fails() {
        let rule =
            |min, max| Field::block("rule", Nesting::List, Block::new(vec![attribute("a", STRING, "o")]), min, max);
        assert_eq!(outcome(Block::new(vec![rule(3, 3)]), 0), Ok(()));
        let expected = "spec.forProvider.rule: takes at most 2 items, found 3";
        assert_eq!(outcome(Block::new(vec![rule(3, 2)]), 0), Err(expected.to_owned()));
    }

    #[test]
    fn a_change_is_placed() {
        let value = |last: i32| Value::from(&json!({"a": 1, "b": [{"c": 1}, {"c": last}]}));
        assert_eq!(same("on the wire", &value(2), &value(3)), Err("b[1].c changed on the wire".to_owned()));
    }
}
