//! A report as a pull request comment.

use std::cmp::Reverse;

use super::{Case, Grade, Group, Report};
use crate::ui::{
    markdown::{MAX_BYTES, fenced, word},
    terminal::harmless,
};

const MAX_GROUPS: usize = 100;

impl Report {
    pub fn markdown(&self) -> String {
        let mut text = format!("### tfbridge: `{}`\n\n{}", word(&self.title), fenced("text", &harmless(&self.summary)));
        // What does not fit should be what matters least.
        let mut groups = Vec::from_iter(&self.groups);
        groups.sort_by_key(|group| group.count(Grade::Failed) == 0);
        text.push_str("\n| Part | Result |\n|---|---|\n");
        text.extend(groups.iter().take(MAX_GROUPS).map(|it| format!("| `{}` | {} |\n", word(&it.name), it.tally())));
        let mut cases = Vec::from_iter(groups.iter().flat_map(|group| group.notable().map(move |case| (group, case))));
        cases.sort_by_key(|(_, case)| Reverse(case.grade));
        let mut left_out = cases.len() + groups.len().saturating_sub(MAX_GROUPS);
        for (group, case) in cases {
            let section = details(group, case);
            if text.len() + section.len() > MAX_BYTES {
                break;
            }
            text.push_str(&section);
            left_out -= 1;
        }
        if left_out > 0 {
            text.push_str(&format!("\n**{left_out} more are left out for size.** Run it without `-o markdown`.\n"));
        }
        text
    }
}

fn details(group: &Group, case: &Case) -> String {
    let heading = format!("<code>{}: {}: {}</code>", word(&group.name), word(&case.name), word(&case.label));
    let open = if case.grade == Grade::Failed { " open" } else { "" };
    let code =
        if case.details.is_empty() { String::new() } else { fenced("text", &harmless(&case.details.join("\n"))) };
    format!("\n<details{open}><summary>{heading}</summary>\n\n{code}\n</details>\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compat::report::sample;

    #[test]
    fn failures_come_first_and_text_stays_text() {
        let text = sample("<img>|`").markdown();
        assert!(text.contains("<details open><summary><code>Objects: ?img???: replaced</code>"), "{text}");
        assert!(text.find("replaced") < text.find("updated") && !text.contains("Pet/quiet"));
    }

    #[test]
    fn a_long_report_is_cut_and_says_so() {
        let mut report = sample("x");
        let noted = || Case { grade: Grade::Noted, details: vec!["y".repeat(1000)], ..Case::default() };
        report.groups.insert(0, Group { name: "Kinds".to_owned(), cases: (0..100).map(|_| noted()).collect() });
        let text = report.markdown();
        assert!(text.len() < 65_536 && text.contains("x: replaced") && text.contains("more are left out"));
    }
}
