//! Paths into values, written as `nodeConfig.taint[0].key` or `tags["Owner"]`.

use std::{fmt, ops::Deref, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};

/// A name and a key with the same text are equal: they differ only in how they print.
#[derive(Clone, Debug, Eq)]
pub enum Step {
    Name(String),
    Key(String),
    Index(usize),
}

impl Step {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Name(text) | Self::Key(text) => Some(text),
            Self::Index(_) => None,
        }
    }
}

impl PartialEq for Step {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Index(a), Self::Index(b)) => a == b,
            _ => self.text() == other.text(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Path(pub Vec<Step>);

impl Path {
    pub fn join(&self, step: Step) -> Self {
        Self(self.iter().cloned().chain([step]).collect())
    }

    pub fn child(&self, name: &str) -> Self {
        self.join(Step::Name(name.to_owned()))
    }

    /// Whether one path leads to or into the other.
    pub fn overlaps(&self, other: &[Step]) -> bool {
        self.iter().zip(other).all(|(a, b)| a == b)
    }

    /// The part before the first index, which holds however a list or a set is ordered.
    pub fn before_index(&self) -> Self {
        Self(self.iter().take_while(|step| step.text().is_some()).cloned().collect())
    }

    /// The path as a manifest's reader sees it, below a root such as `spec.forProvider`.
    pub fn under(&self, root: &str) -> String {
        let text = self.to_string();
        let dot = if text.is_empty() || text.starts_with('[') { "" } else { "." };
        format!("{root}{dot}{text}")
    }
}

impl Deref for Path {
    type Target = [Step];

    fn deref(&self) -> &[Step] {
        &self.0
    }
}

fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '-'
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().enumerate().try_for_each(|(position, step)| match step {
            Step::Name(name) if !name.is_empty() && name.chars().all(is_name_char) => {
                write!(f, "{}{name}", if position == 0 { "" } else { "." })
            }
            Step::Name(key) | Step::Key(key) => write!(f, "[{}]", serde_json::Value::from(key.as_str())),
            Step::Index(index) => write!(f, "[{index}]"),
        })
    }
}

#[derive(Debug, thiserror::Error)]
#[error(r#"{0:?} is not a field path such as nodeConfig.diskSizeGb, rule[0].name or tags["Owner"]"#)]
pub struct PathError(String);

impl FromStr for Path {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        let mut steps = Vec::new();
        let mut rest = text;
        while !rest.is_empty() || steps.is_empty() {
            let parsed = if steps.len() < super::MAX_DEPTH { next_step(rest, steps.is_empty()) } else { None };
            let (step, after) = parsed.ok_or_else(|| PathError(text.to_owned()))?;
            steps.push(step);
            rest = after;
        }
        Ok(Self(steps))
    }
}

fn next_step(text: &str, first: bool) -> Option<(Step, &str)> {
    if let Some(inside) = text.strip_prefix('[') {
        let mut tokens = serde_json::Deserializer::from_str(inside).into_iter();
        let step = match tokens.next()?.ok()? {
            serde_json::Value::String(key) => Step::Key(key),
            index => Step::Index(index.as_u64()?.try_into().ok()?),
        };
        return Some((step, inside[tokens.byte_offset()..].strip_prefix(']')?));
    }
    let text = if first { text } else { text.strip_prefix('.')? };
    let (name, rest) = text.split_at(text.find(|c| !is_name_char(c)).unwrap_or(text.len()));
    (!name.is_empty()).then(|| (Step::Name(name.to_owned()), rest))
}

impl Serialize for Path {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Path {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_read_back_as_written() {
        for text in ["a", "nodeConfig.taint[0].key", r#"tags["app.kubernetes.io/name"]"#, r#"a["x\"]y"][12].b"#] {
            assert_eq!(text.parse::<Path>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_key_may_be_written_as_a_name() {
        assert_eq!("tags.Owner".parse::<Path>().unwrap(), r#"tags["Owner"]"#.parse().unwrap());
    }

    #[test]
    fn malformed_paths_are_refused() {
        for text in ["", ".a", "a.", "a..b", "a[", "a[-1]", "a['x']", "a[x]", "a b", "a[0]b"] {
            assert!(text.parse::<Path>().is_err(), "{text}");
        }
    }
}
