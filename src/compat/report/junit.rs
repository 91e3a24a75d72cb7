//! A report for the test tab of a CI system.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Case, Grade, Report};
use crate::ui::terminal::harmless;

impl Report {
    pub fn junit(&self) -> anyhow::Result<String> {
        let mut report = quick_junit::Report::new(legal(&self.title));
        for group in &self.groups {
            let mut suite = TestSuite::new(legal(&group.name));
            suite.add_test_cases(group.cases.iter().map(|case| test_case(&group.name, case)));
            suite.set_time(group.cases.iter().map(|case| case.time).sum());
            report.add_test_suite(suite);
        }
        Ok(report.to_string()?)
    }
}

fn test_case(group: &str, case: &Case) -> TestCase {
    let (label, details) = (legal(&case.label), legal(&case.details.join("\n")));
    let mut status = match case.grade {
        Grade::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Grade::Skipped => TestCaseStatus::skipped(),
        Grade::Passed | Grade::Noted => TestCaseStatus::success(),
    };
    status.set_message(label.as_str()).set_description(details.as_str());
    let mut test = TestCase::new(legal(&case.name), status);
    test.set_classname(legal(group)).set_time(case.time);
    // A success has no message of its own.
    if matches!(case.grade, Grade::Passed | Grade::Noted) && !details.is_empty() {
        test.set_system_out(format!("{label}\n{details}"));
    }
    test
}

/// XML cannot hold control characters or these two non-characters, even as references.
fn legal(text: &str) -> String {
    harmless(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use crate::compat::report::sample;

    #[test]
    fn every_case_is_a_test_and_text_stays_text() {
        let xml = sample("</failure>]]>&\0\u{ffff}").junit().unwrap();
        assert_eq!(
            ["<testcase ", "<failure ", "</failure>", "<skipped"].map(|tag| xml.matches(tag).count()),
            [4, 1, 1, 1]
        );
        assert!(xml.contains("&lt;/failure&gt;]]&gt;&amp;\\u0000\u{fffd}"), "{xml}");
    }
}
