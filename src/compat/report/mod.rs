//! What a harness command found, in one shape from which every format is made. All text in it is plain and untrusted.

mod junit;
mod markdown;
mod text;

use std::time::Duration;

use serde_json::Value as Json;

pub struct Report {
    /// What was examined, such as `random 3.1.0 to 3.9.0`.
    pub title: String,
    /// The outcome, in a sentence or two.
    pub summary: String,
    pub groups: Vec<Group>,
    /// What `-o json` prints. Each command has a shape of its own.
    pub json: Json,
}

pub struct Group {
    pub name: String,
    pub cases: Vec<Case>,
}

#[derive(Default)]
pub struct Case {
    pub name: String,
    pub grade: Grade,
    /// The result in a word or two, such as `replaced`.
    pub label: String,
    /// A line for each finding.
    pub details: Vec<String>,
    pub time: Duration,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    /// Text and Markdown only count these.
    #[default]
    Passed,
    /// Not tried, because of an earlier failure or an interrupt.
    Skipped,
    /// Worth reading, but nothing breaks.
    Noted,
    Failed,
}

impl Report {
    pub fn has_failed(&self) -> bool {
        self.groups.iter().any(|group| group.count(Grade::Failed) > 0)
    }
}

impl Group {
    fn count(&self, grade: Grade) -> usize {
        self.cases.iter().filter(|case| case.grade == grade).count()
    }

    fn notable(&self) -> impl Iterator<Item = &Case> {
        self.cases.iter().filter(|case| case.grade != Grade::Passed)
    }

    /// Such as `3 passed, 1 failed`.
    fn tally(&self) -> String {
        let grades = [
            (Grade::Passed, "passed"),
            (Grade::Noted, "noted"),
            (Grade::Skipped, "skipped"),
            (Grade::Failed, "failed"),
        ];
        let counts = grades.map(|(grade, word)| (self.count(grade), word));
        let parts = Vec::from_iter(counts.iter().filter(|(n, _)| *n > 0).map(|(n, word)| format!("{n} {word}")));
        if parts.is_empty() { "none".to_owned() } else { parts.join(", ") }
    }
}

#[cfg(test)]
fn sample(text: &str) -> Report {
    let case = |name: &str, grade, label: &str| Case {
        name: name.to_owned(),
        grade,
        label: label.to_owned(),
        details: vec![text.to_owned()],
        ..Case::default()
    };
    let cases = vec![
        case("Pet/quiet", Grade::Passed, "unchanged"),
        case("Pet/edited", Grade::Noted, "updated"),
        case(text, Grade::Failed, "replaced"),
        case("Pet/late", Grade::Skipped, "skipped"),
    ];
    let groups = vec![Group { name: "Objects".to_owned(), cases }];
    Report { title: "random 3.1.0 to 3.9.0".to_owned(), summary: "1 would break.".to_owned(), groups, json: Json::Null }
}
