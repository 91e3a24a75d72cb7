//! Field-level changes between two views, and why each is there.

mod applied;
pub mod partial;
mod recipe;

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    schema::Block,
    status::{AT_PROVIDER, Cause, Change, FOR_PROVIDER},
    value::{Path, Step, Value},
};
pub use applied::AppliedConfig;
pub use recipe::Today;

#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub path: Path,
    pub before: Value,
    pub after: Value,
    pub forces_replacement: bool,
}

/// The innermost places where two views differ. Sets, secrets and lists that change in length differ as a whole.
pub fn differences(before: &Value, after: &Value) -> Vec<Difference> {
    let mut found = Vec::new();
    collect(before, after, &Path::default(), &mut found);
    found
}

fn collect(before: &Value, after: &Value, path: &Path, found: &mut Vec<Difference>) {
    if before == after {
        return;
    }
    let known = found.len();
    match (before, after) {
        (Value::Map(_) | Value::Object(_) | Value::Null, Value::Map(_) | Value::Object(_) | Value::Null) => {
            let is_map = matches!(before, Value::Map(_)) || matches!(after, Value::Map(_));
            let keys: BTreeSet<&String> =
                [before, after].into_iter().filter_map(Value::entries).flat_map(BTreeMap::keys).collect();
            for key in keys {
                let step = if is_map { Step::Key(key.clone()) } else { Step::Name(key.clone()) };
                collect(before.get(key), after.get(key), &path.join(step), found);
            }
        }
        (Value::List(old), Value::List(new))
            if old.len() == new.len() && old.iter().all(|item| item.entries().is_some()) =>
        {
            old.iter()
                .zip(new)
                .enumerate()
                .for_each(|(index, (old, new))| collect(old, new, &path.join(Step::Index(index)), found));
        }
        _ => {}
    }
    if found.len() == known && !path.is_empty() {
        found.push(Difference {
            path: path.clone(),
            before: before.clone(),
            after: after.clone(),
            forces_replacement: false,
        });
    }
}

/// The changes of a replacement: those of the update that the provider refused to make in place,
/// where they force it, and those between the old object and a new one made from the spec alone.
pub fn of_replacement(
    update: Vec<Difference>,
    forcing: &[Path],
    creation: Vec<Difference>,
    config: &Value,
) -> Vec<Difference> {
    let is_side_effect =
        |change: &Difference| change.after.is_unknown() && config.at(&change.path).is_none_or(Value::is_null);
    let mut all: Vec<Difference> = Vec::new();
    for path in forcing {
        let mut under: Vec<Difference> = update.iter().filter(|change| change.path.overlaps(path)).cloned().collect();
        if !under.iter().all(is_side_effect) {
            under.retain(|change| !is_side_effect(change));
        }
        if under.is_empty() {
            let after = config.at(path).cloned().unwrap_or_default().secret();
            under.push(Difference { path: path.clone(), before: Value::Null, after, forces_replacement: true });
        }
        under.retain(|change| all.iter().all(|known| known.path != change.path));
        all.extend(under.into_iter().map(|change| Difference { forces_replacement: true, ..change }));
    }
    let worth_showing = |change: &Difference| {
        !(change.before.is_blank() && change.after.is_blank())
            && all.iter().all(|forced| !forced.path.overlaps(&change.path))
    };
    let rest: Vec<Difference> = creation.into_iter().filter(worth_showing).collect();
    all.extend(rest);
    all
}

/// What has changed since the last apply, outside the provider.
pub struct Causes<'a> {
    edits: Vec<(Path, Cause)>,
    remote: &'a [Path],
}

impl<'a> Causes<'a> {
    pub fn new(last: &AppliedConfig, now: &AppliedConfig, remote: &'a [Path]) -> Self {
        // With nothing applied to compare with, all of a spec is new.
        let is_moved = |path: &Path| !last.config.is_null() && now.moved.iter().any(|moved| moved.overlaps(path));
        let cause = |path: &Path| if is_moved(path) { Cause::Input } else { Cause::Spec };
        let edits = differences(&Value::from(&last.config), &Value::from(&now.config));
        Self { edits: edits.into_iter().map(|edit| (edit.path.clone(), cause(&edit.path))).collect(), remote }
    }

    /// Where an edit and an input meet in one change, as in a set, either could be what forces a replacement.
    pub fn of(&self, path: &Path) -> Cause {
        let edited = |wanted| self.edits.iter().any(|(edit, cause)| *cause == wanted && edit.overlaps(path));
        let remote = || self.remote.iter().any(|changed| changed.overlaps(path)).then_some(Cause::Remote);
        [Cause::Input, Cause::Spec].into_iter().find(|cause| edited(*cause)).or_else(remote).unwrap_or(Cause::Provider)
    }
}

impl Difference {
    pub fn show(&self, block: &Block, causes: &Causes) -> Change {
        let [before, after] = partial::shown(&self.before, &self.after);
        Change {
            field: self.path.under(if block.is_computed_only(&self.path) { AT_PROVIDER } else { FOR_PROVIDER }),
            before,
            after,
            sensitive: self.before.has_secret() || self.after.has_secret(),
            unknown: !self.after.is_known(),
            cause: causes.of(&self.path),
            forces_replacement: self.forces_replacement,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::schema::fixtures::{pool, wire};

    fn between(before: Json, after: Json) -> Vec<Difference> {
        differences(&pool().block.view(&wire(before)), &pool().block.view(&wire(after)))
    }

    fn asked(config: Json) -> AppliedConfig {
        AppliedConfig::new(&pool().block, &wire(config), &Json::Null)
    }

    #[test]
    fn changes_name_the_innermost_field_and_hide_secrets() {
        let before =
            json!({"arn": "x", "labels": {"a": "1"}, "password": "old", "node_config": [{"disk_size_gb": 20}]});
        let after = json!({"arn": "?", "labels": {"a": "2"}, "password": "new", "node_config": [{"disk_size_gb": 50}]});
        let causes = Causes::new(&AppliedConfig::default(), &AppliedConfig::default(), &[]);
        let shown: Vec<Change> =
            between(before, after).iter().map(|change| change.show(&pool().block, &causes)).collect();
        let expected = json!([
            {"field": "status.atProvider.arn", "before": "x", "unknown": true, "cause": "Provider"},
            {"field": "spec.forProvider.labels[\"a\"]", "before": "1", "after": "2", "cause": "Provider"},
            {"field": "spec.forProvider.nodeConfig.diskSizeGb", "before": 20, "after": 50, "cause": "Provider"},
            {"field": "spec.forProvider.password", "sensitive": true, "cause": "Provider"},
        ]);
        assert_eq!(json!(shown), expected);
    }

    #[test]
    fn null_and_empty_differ() {
        assert_eq!(between(json!({}), json!({"labels": {}}))[0].path.to_string(), "labels");
    }

    #[test]
    fn a_replacement_names_what_forces_it_and_what_is_lost() {
        let prior = json!({"description": "by hand", "enabled": false, "node_config": [{"image": "a", "serial": "s"}]});
        let update = between(
            prior.clone(),
            json!({"description": "by hand", "enabled": false, "node_config": [{"image": "b", "serial": "?"}]}),
        );
        let creation = between(prior, json!({"node_config": [{"image": "b", "serial": "?"}]}));
        let changes = of_replacement(update, &["nodeConfig".parse().unwrap()], creation, &Value::Null);
        let found: Vec<_> =
            changes.iter().map(|change| format!("{} {}", change.path, change.forces_replacement)).collect();
        assert_eq!(found, ["nodeConfig.image true", "description false", "nodeConfig.serial false"]);
    }

    #[test]
    fn each_change_has_its_cause() {
        let last = asked(json!({"name": "a", "zone": "z", "enabled": true}));
        let mut now = asked(json!({"name": "b", "zone": "y"}));
        now.moved = vec!["name".parse().unwrap()];
        let remote = ["description".parse().unwrap(), "enabled".parse().unwrap()];
        let causes = Causes::new(&last, &now, &remote);
        let found = ["name", "zone", "enabled", "description", "arn"].map(|path| causes.of(&path.parse().unwrap()));
        assert_eq!(found, [Cause::Input, Cause::Spec, Cause::Spec, Cause::Remote, Cause::Provider]);
    }
}
