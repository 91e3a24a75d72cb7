//! A report for a terminal.

use super::{Case, Grade, Report};
use crate::ui::terminal::{BOLD, DIM, GREEN, RED, YELLOW, harmless, paint};

impl Report {
    pub fn text(&self) -> String {
        let mut text = format!("{}\n", paint(BOLD, &self.title));
        for group in &self.groups {
            text.push_str(&format!("\n{}: {}\n", paint(BOLD, &one_line(&group.name)), group.tally()));
            text.extend(group.notable().map(paragraph));
        }
        let style = if self.has_failed() { RED } else { GREEN };
        format!("{text}\n{}\n", paint(style.bold(), &self.summary))
    }
}

fn paragraph(case: &Case) -> String {
    let (style, sign) = match case.grade {
        Grade::Failed => (RED, "x"),
        Grade::Noted => (YELLOW, "!"),
        Grade::Passed | Grade::Skipped => (DIM, "-"),
    };
    let heading = format!("  {}\n", paint(style, &one_line(&format!("{sign} {}: {}", case.name, case.label))));
    let lines = case.details.iter().flat_map(|detail| detail.lines());
    lines.fold(heading, |text, line| format!("{text}      {}\n", harmless(line)))
}

fn one_line(text: &str) -> String {
    text.replace('\n', " ")
}

#[cfg(test)]
mod tests {
    use crate::compat::report::sample;

    #[test]
    fn passed_cases_are_counted_and_the_others_shown_harmlessly() {
        let text = anstream::adapter::strip_str(&sample("a\u{1b}[2J\nb").text()).to_string();
        assert!(text.contains("Objects: 1 passed, 1 noted, 1 skipped, 1 failed\n") && !text.contains("Pet/quiet"));
        assert!(text.contains("  x a\\u001b[2J b: replaced\n      a\\u001b[2J\n      b\n"), "{text}");
    }
}
