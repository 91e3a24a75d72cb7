//! A plan as a pull request comment. Text from users and providers appears only inside code, where it stays text.

use std::cmp::Reverse;

use super::{render, terminal::harmless};
use crate::{
    runner::{
        Unit,
        action::{self, PlannedAction, Rest},
    },
    status::clipped,
};

/// GitHub takes 65,536 characters, and a pipeline may add some of its own.
pub const MAX_BYTES: usize = 60_000;
const MAX_RESOURCE_BYTES: usize = 6_000;
const MAX_ROWS: usize = 100;
/// Keeps a fence that outgrows the backticks inside it within what any renderer counts.
const MAX_BACKTICKS: usize = 16;

pub const FAILURE: &str = "### tfbridge: the plan could not be made\n\nThe log has the errors.\n";

pub fn plan(units: &[&Unit], rest: &Rest) -> String {
    let mut shown = Vec::from_iter(units.iter().filter_map(|unit| Some((*unit, render::resource(unit)?))));
    // What does not fit should be what matters least.
    shown.sort_by_key(|(unit, _)| Reverse(weight(PlannedAction::of(unit))));
    let mut text = format!("### tfbridge: {}\n", action::plan_summary(units, rest));
    if !shown.is_empty() {
        text.push_str("\n| Resource | Plan | Waiting plan |\n|---|---|---|\n");
        text.extend(shown.iter().take(MAX_ROWS).map(|(unit, _)| row(unit)));
    }
    let lines = rest.0.iter().map(|(_, line)| format!("\n    {}\n", harmless(line).replace('\n', " ")));
    let mut left_out = 0;
    for section in lines.chain(shown.iter().map(|(unit, paragraph)| details(unit, paragraph))) {
        if left_out == 0 && text.len() + section.len() < MAX_BYTES - 200 {
            text.push_str(&section);
        } else {
            left_out += 1;
        }
    }
    if left_out > 0 {
        text.push_str(&format!("\n**{left_out} more are left out for size.** Run the plan without `-o markdown`.\n"));
    }
    text
}

fn weight(action: PlannedAction) -> u8 {
    match action {
        PlannedAction::Replace | PlannedAction::Delete | PlannedAction::DeleteOld => 3,
        PlannedAction::Failed => 2,
        other => other.is_change().into(),
    }
}

/// Safe in a code span, in a table cell and in HTML.
pub fn word(text: &str) -> String {
    clipped(&text.replace(|c: char| !c.is_ascii_alphanumeric() && !" ()-./_,:".contains(c), "?"), 200)
}

fn row(unit: &Unit) -> String {
    let id = unit.own_approval().map(|id| format!("`{}`", word(&id))).unwrap_or_default();
    format!("| `{}` | {} | {id} |\n", word(&render::title(&unit.id)), PlannedAction::of(unit).phrase())
}

fn details(unit: &Unit, paragraph: &str) -> String {
    let action = PlannedAction::of(unit);
    let plain = anstream::adapter::strip_str(paragraph).to_string();
    // A diff is coloured by its first column.
    let lines = Vec::from_iter(plain.trim_end().lines().map(|line| line.strip_prefix(render::INDENT).unwrap_or(line)));
    let (open, title) = (if weight(action) > 1 { " open" } else { "" }, word(&render::title(&unit.id)));
    let code = fenced("diff", &clipped(&lines.join("\n"), MAX_RESOURCE_BYTES));
    format!("\n<details{open}><summary><code>{title}</code> {}</summary>\n\n{code}\n</details>\n", action.phrase())
}

pub fn fenced(language: &str, text: &str) -> String {
    let run = "`".repeat(MAX_BACKTICKS);
    let text = text.replace(&run, &r"\u0060".repeat(MAX_BACKTICKS));
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n", clipped(&text, MAX_RESOURCE_BYTES))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_inside_a_fence_closes_it() {
        for count in [0, 2, 3, 15, 16, 17, 400] {
            let code = fenced("diff", &format!("a\n{}\n# b", "`".repeat(count)));
            let fence = code.lines().last().unwrap();
            assert!(fence.len() >= 3 && code.matches(fence).count() == 2, "{code}");
        }
    }

    #[test]
    fn a_word_has_no_markup() {
        assert_eq!(word("Pet/a.b (namespace c)`|<b>@x\n"), "Pet/a.b (namespace c)???b??x?");
    }
}
