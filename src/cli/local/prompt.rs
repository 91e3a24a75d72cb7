//! Asking a person whether to go ahead.

use std::io::{self, IsTerminal};

use anyhow::{bail, ensure};

use super::options::RunOptions;
use crate::{
    runner::{
        Unit,
        action::{PlannedAction, Rest},
    },
    ui::{render, terminal},
};

/// Asks about each waiting plan, then about the whole.
pub async fn ask(options: &RunOptions, units: &[&Unit]) -> anyhow::Result<()> {
    let reads_stdin = options.root.paths.iter().any(|path| path.as_os_str() == "-");
    if reads_stdin || !io::stdin().is_terminal() {
        bail!("nothing was changed: there is no terminal to ask on. Give --yes to go ahead without a prompt");
    }
    if options.json || !io::stdout().is_terminal() {
        terminal::tell(&render::plan(units, &Rest::default()));
    }
    terminal::tell("\n");
    for unit in units {
        if let Some(id) = unit.own_approval() {
            let question =
                format!("Approve plan {id}, {} {}?", PlannedAction::of(unit).phrase(), render::title(&unit.id));
            let confirmed = terminal::confirm(&question).await;
            unit.state().confirmed = confirmed;
        }
    }
    let goes_ahead =
        |unit: &&Unit| PlannedAction::of(unit).is_change() && (!unit.awaits_person() || unit.state().confirmed);
    ensure!(units.iter().any(goes_ahead), "nothing was changed: every change still waits");
    let question = if options.destroy { "Delete these resources?" } else { "Apply these changes?" };
    ensure!(terminal::confirm(question).await, "cancelled; nothing was changed");
    Ok(())
}
