//! The shape of an import ID.

use std::{fmt, str::FromStr};

use heck::ToSnakeCase;
use regex::Regex;

/// Fixed text with named gaps, written `{project}/{location}/{cluster}/{name}`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Format {
    pub(super) parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Text(String),
    Gap(Gap),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Gap {
    /// In snake case, with dots that lead into single blocks.
    pub name: String,
    pub width: Width,
    /// What the provider uses when the field is not set.
    pub default: Option<String>,
}

/// What a provider lets a gap hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Width {
    Segment,
    SegmentOrNothing,
    Path,
    Unstated,
}

impl Gap {
    pub fn new(name: &str, width: Width) -> Self {
        let name = name.split('.').map(str::to_snake_case).collect::<Vec<_>>().join(".");
        Self { name, width, default: None }
    }
}

impl Format {
    pub(super) fn push_text(&mut self, text: &str) {
        if !text.is_empty() {
            self.parts.push(Part::Text(text.to_owned()));
        }
    }

    pub(super) fn gaps(&self) -> impl Iterator<Item = &Gap> {
        self.parts.iter().filter_map(|part| match part {
            Part::Gap(gap) => Some(gap),
            Part::Text(_) => None,
        })
    }

    pub fn part_names(&self) -> impl Iterator<Item = &str> {
        self.gaps().map(|gap| gap.name.as_str())
    }

    /// As a table holds it, if one can.
    pub(super) fn source(&self) -> Option<String> {
        let parts = self.parts.iter().map(|part| match part {
            Part::Text(text) => text.clone(),
            Part::Gap(Gap { name, default: Some(default), .. }) => format!("{{{name}={default}}}"),
            Part::Gap(gap) => format!("{{{}}}", gap.name),
        });
        Some(parts.collect::<String>())
            .filter(|source| source.parse::<Self>().is_ok_and(|read| read.part_names().eq(self.part_names())))
    }

    /// Whether a slash stands before, and whether one stands after, the part at this index.
    pub(super) fn slashes_around(&self, index: usize) -> (bool, bool) {
        let text = |index: Option<usize>| match index.and_then(|index| self.parts.get(index)) {
            Some(Part::Text(text)) => text.as_str(),
            _ => "",
        };
        (text(index.checked_sub(1)).ends_with('/'), text(Some(index + 1)).starts_with('/'))
    }

    /// Whether the whole ID has this shape.
    pub fn matches(&self, id: &str) -> bool {
        let source = self.parts.iter().enumerate().map(|(index, part)| match part {
            Part::Text(text) => regex::escape(text),
            Part::Gap(gap) => match (gap.width, self.slashes_around(index)) {
                (Width::Segment, _) => "[^/]+",
                (Width::SegmentOrNothing, _) => "[^/]*",
                (Width::Path, _) | (Width::Unstated, (false, false)) => ".+",
                // A slash at the edge of a gap that touches another would be an empty part.
                (Width::Unstated, (true, false)) => "[^/].*",
                (Width::Unstated, (false, true)) => ".*[^/]",
                (Width::Unstated, (true, true)) => "[^/](?:.*[^/])?",
            }
            .to_owned(),
        });
        Regex::new(&format!("^{}$", source.collect::<String>())).is_ok_and(|regex| regex.is_match(id))
    }
}

/// Whether the ID has nothing between two separators, as when a variable in its template was empty.
pub fn has_empty_part(id: &str) -> bool {
    // The `//` of a URL and the `::` of an ARN are not empty parts.
    let inside = id.trim_start_matches('/').replace("://", ":");
    ["//", ",,", "||"].iter().any(|doubled| inside.contains(doubled))
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.parts.iter().try_for_each(|part| match part {
            Part::Text(text) => out.write_str(text),
            Part::Gap(gap) => write!(out, "{{{}}}", gap.name),
        })
    }
}

/// Reads the form that tables use, in which a gap is `{field}` or `{field=default}`.
impl FromStr for Format {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        let mut format = Self::default();
        let mut rest = source;
        while let Some((text, opened)) = rest.split_once('{') {
            let (inside, after) = opened.split_once('}').ok_or("a { is never closed")?;
            if text.is_empty() && !format.parts.is_empty() {
                return Err("two fields need a separator between them".to_owned());
            }
            format.push_text(text);
            format.parts.push(Part::Gap(table_gap(inside)?));
            rest = after;
        }
        format.push_text(rest);
        if format.parts.iter().any(|part| matches!(part, Part::Text(text) if text.contains('}'))) {
            return Err("a } was never opened".to_owned());
        }
        if format.gaps().next().is_none() {
            return Err("it names no {field}".to_owned());
        }
        Ok(format)
    }
}

fn table_gap(inside: &str) -> Result<Gap, String> {
    let (name, default) = inside.split_once('=').map_or((inside, None), |(name, default)| (name, Some(default)));
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !name.split('.').all(is_word) || default == Some("") {
        return Err(format!("{{{inside}}} is neither {{field}} nor {{field=default}}"));
    }
    Ok(Gap { default: default.map(str::to_owned), ..Gap::new(name, Width::Unstated) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn table_formats_are_read_or_refused() {
        let cases = [
            ("{metadata.namespace=default}/{roleName}", Ok("{metadata.namespace}/{role_name}")),
            ("{name", Err("a { is never closed")),
            ("{a}/b}", Err("a } was never opened")),
            ("{a}{b}", Err("two fields need a separator between them")),
            ("name", Err("it names no {field}")),
            ("{{name}}", Err("{{name} is neither {field} nor {field=default}")),
            ("{a=}", Err("{a=} is neither {field} nor {field=default}")),
        ];
        for (source, expected) in cases {
            let found = source.parse::<Format>().map(|format| format.to_string());
            assert_eq!(found.as_deref().map_err(String::as_str), expected);
        }
    }

    #[test]
    fn empty_parts_are_noticed_and_match_only_where_they_are_part_of_a_name() {
        let cases = [
            ("{project}/{zone}/{name}", "p/z//n", true, false),
            ("{project}/{zone}/{name}", "p//n", true, false),
            ("{a},{b},{c}", "a,,c", true, false),
            ("{bucket}/{key}", "b/logs//today", true, true),
            ("s3://{bucket}/{key}", "s3://b/k", false, true),
            ("{role}/{policy_arn}", "r/arn:aws:iam::1:policy/p", false, true),
            ("{name}", "//service/projects/1", false, true),
        ];
        for (format, id, empty, matches) in cases {
            assert_eq!((has_empty_part(id), format.parse::<Format>().unwrap().matches(id)), (empty, matches), "{id}");
        }
    }
}
