//! Secret marks: finding them, restoring them, and carrying them from one value to another.

use super::{Path, Step, Value};

impl Value {
    pub fn unmarked(self) -> Value {
        match self {
            Self::Secret(inner) => inner.unmarked(),
            other if other.has_secret() => other.map_children(Self::unmarked),
            other => other,
        }
    }

    /// Equal, and also alike in its marks and in which of its parts are sets, maps and objects.
    pub fn is_identical(&self, other: &Value) -> bool {
        match (self, other) {
            (Self::Secret(a), Self::Secret(b)) => a.is_identical(b),
            (Self::Dynamic(a), Self::Dynamic(b)) => a.0 == b.0 && a.1.is_identical(&b.1),
            (Self::List(a), Self::List(b)) | (Self::Set(a), Self::Set(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.is_identical(b))
            }
            (Self::Map(a), Self::Map(b)) | (Self::Object(a), Self::Object(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.0 == b.0 && a.1.is_identical(b.1))
            }
            _ => std::mem::discriminant(self) == std::mem::discriminant(other) && self == other,
        }
    }

    /// The paths of the outermost secret values.
    pub fn secret_paths(&self) -> Vec<Path> {
        let inside: Vec<(Step, &Value)> = match self {
            Self::Secret(_) => return vec![Path::default()],
            Self::Dynamic(typed) => return typed.1.secret_paths(),
            Self::List(items) | Self::Set(items) => items
                .iter()
                .enumerate()
                .filter(|(_, item)| item.has_secret())
                .map(|(index, item)| (Step::Index(index), item))
                .collect(),
            Self::Map(entries) | Self::Object(entries) => entries
                .iter()
                .filter(|(_, item)| item.has_secret())
                .map(|(key, item)| (Step::Name(key.clone()), item))
                .collect(),
            _ => Vec::new(),
        };
        let prefixed = |(step, item): (Step, &Value)| {
            item.secret_paths().into_iter().map(move |path| Path([step.clone()].into_iter().chain(path.0).collect()))
        };
        inside.into_iter().flat_map(prefixed).collect()
    }

    /// Marks whatever is at these paths as secret.
    pub fn with_secrets<'a>(mut self, paths: impl IntoIterator<Item = &'a Path>) -> Value {
        for path in paths {
            if let Some(value) = self.at_mut(path) {
                *value = std::mem::take(value).secret();
            }
        }
        self
    }

    /// Marks the places that are marked in `model`.
    pub fn marked_like(self, model: &Value) -> Value {
        self.carry(&[model], false)
    }

    /// Marks the places that are marked in `earlier` and still hold the same value.
    pub fn marked_as_before(self, earlier: &Value) -> Value {
        self.carry(&[earlier], true)
    }

    /// There are several `models` inside a collection whose items cannot be paired: any may be this value's.
    fn carry(self, models: &[&Value], if_equal: bool) -> Value {
        if matches!(self, Self::Secret(_)) || !models.iter().any(|model| model.has_secret()) {
            return self;
        }
        let (hidden, open): (Vec<&Value>, Vec<&Value>) =
            models.iter().partition(|model| matches!(model, Self::Secret(_)));
        if hidden.contains(&&self) {
            return self.secret();
        }
        if !hidden.is_empty() && !if_equal {
            let says_openly =
                |model: &&Value| !model.has_secret() && (**model == self || model.is_null() && self.is_blank());
            return if open.iter().any(says_openly) { self } else { self.secret() };
        }
        // The parts of a secret that did not change stay secret.
        let parts: Vec<Value> = hidden.iter().map(|model| model.bare().clone().map_children(Self::secret)).collect();
        self.carry_inside(&open.into_iter().chain(&parts).collect::<Vec<_>>(), if_equal)
    }

    fn carry_inside(mut self, models: &[&Value], if_equal: bool) -> Value {
        let outline = |value: &Value| (value.items().is_some(), value.entries().is_some());
        if !self.is_unknown() && models.iter().any(|model| model.has_secret() && outline(model) != outline(&self)) {
            return self.secret();
        }
        let is_list = matches!(self, Self::List(_));
        match &mut self {
            Self::Map(entries) | Self::Object(entries) => {
                for (key, item) in entries {
                    let models: Vec<&Value> = models.iter().map(|model| model.get(key)).collect();
                    *item = std::mem::take(item).carry(&models, if_equal);
                }
            }
            Self::List(items) | Self::Set(items) => {
                let length = items.len();
                for (index, item) in items.iter_mut().enumerate() {
                    let lists = models.iter().filter_map(|model| model.items());
                    let models =
                        lists.flat_map(|all| if is_list && all.len() == length { &all[index..=index] } else { all });
                    *item = std::mem::take(item).carry(&models.collect::<Vec<_>>(), if_equal);
                }
            }
            _ => {}
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn marked(json: Json, paths: &[&str]) -> Value {
        Value::from(&json).with_secrets(&paths.iter().map(|path| path.parse().unwrap()).collect::<Vec<_>>())
    }

    #[test]
    fn secrets_are_left_out_and_their_paths_restore_them() {
        let whole = json!({"a": {"b": "x", "c": "y"}, "list": [1, 2], "nothing": null});
        let value = marked(whole.clone(), &["a.b", "list[1]"]);
        assert_eq!(value.public(), json!({"a": {"c": "y"}, "list": [1, null]}));
        assert_eq!(value.reveal(), whole);
        assert_eq!(value.secret_paths(), ["a.b".parse().unwrap(), "list[1]".parse().unwrap()]);
        assert!(!format!("{value:?}").contains('x') && !value.unmarked().has_secret());
    }

    #[test]
    fn marks_follow_places_also_when_a_list_grew() {
        let model = marked(json!({"rule": [{"note": "s", "port": 1}]}), &["rule[0].note"]);
        let state = Value::from(&json!({"rule": [{"note": "n", "port": 0}, {"note": "S", "port": 1}]}));
        assert_eq!(state.marked_like(&model).public(), json!({"rule": [{"port": 0}, {"port": 1}]}));
    }

    #[test]
    fn an_item_that_is_said_openly_takes_no_mark_from_its_neighbour() {
        let model = Value::List(vec![
            marked(json!({"note": "s"}), &["note"]),
            marked(json!({"note": "open"}), &[]),
            marked(json!({}), &[]),
        ]);
        let state = Value::from(&json!([{"note": "open"}, {"note": ""}, {"note": "s"}, {"note": "S"}]));
        assert_eq!(state.marked_like(&model).public(), json!([{"note": "open"}, {"note": ""}, {}, {}]));
    }

    #[test]
    fn a_mark_lasts_as_long_as_its_value() {
        let earlier =
            marked(json!({"kept": 7, "changed": "old", "map": {"a": 1, "b": 2}}), &["kept", "changed", "map"]);
        let later = Value::from(&json!({"kept": 7, "changed": "new", "map": {"a": 1, "b": 3}}));
        assert_eq!(later.marked_as_before(&earlier).public(), json!({"changed": "new", "map": {"b": 3}}));
    }
}
