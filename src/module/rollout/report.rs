//! Sums the children up in the instance's status.

use std::collections::HashSet;

use super::{Goal, Member, Progress, Rollout, Write, member::Course, petitions::Verdict};
use crate::{
    module::approval::in_words,
    status::{ConditionType, Problem, ProblemReason, Reason, Tally},
};

/// Why a child cannot go on by itself, if that is so.
fn trouble(member: &Member) -> Option<(Reason, Vec<Problem>)> {
    let (reason, status) = (member.reason()?, member.live()?.status());
    // The status of one that is to be rewritten, or to be deleted, is about a spec that no longer counts.
    if member.is_outdated()
        || member.waiting_plan().is_some()
        || (member.course != Course::Stays && !member.is_released())
    {
        return None;
    }
    let mut problems = Vec::from_iter(status.errors().cloned());
    if problems.is_empty()
        && (reason.is_stalled() || matches!(reason, Reason::NotConverging | Reason::ProviderUnavailable))
    {
        let message = &status.condition(ConditionType::Synced)?.message;
        problems.push(Problem::error(ProblemReason::ChildStalled, "", message));
    }
    let problems = Vec::from_iter(problems.iter().map(|problem| problem.of_child(&member.child.address)));
    (!problems.is_empty()).then_some((reason, problems))
}

/// `first and 2 more`, with what the first waits for.
fn awaited<'m>(members: impl Iterator<Item = &'m Member<'m>>) -> Option<String> {
    let mut members = Vec::from_iter(members);
    // One that waits for a sibling says less than that sibling.
    members.sort_by_key(|member| member.reason().is_none_or(|reason| reason == Reason::WaitingForDependency));
    let first = members.first()?;
    let more = if members.len() > 1 { format!(" and {} more", members.len() - 1) } else { String::new() };
    let is_waiting = |reason| {
        matches!(reason, Reason::WaitingForDependency | Reason::WaitingForReaders | Reason::WaitingForSuccessor)
    };
    let status = first.live().filter(|_| first.reason().is_some_and(is_waiting)).map(|live| live.status());
    let why =
        status.and_then(|status| status.condition(ConditionType::Synced)).map(|synced| format!(" {}", synced.message));
    Some(format!("Waiting for {}{more}.{}", first.child.address, why.unwrap_or_default()))
}

impl Rollout<'_> {
    pub(super) fn progress(&self, verdict: &Verdict, publishes: bool, awaits_readers: bool) -> Progress {
        let counted = Vec::from_iter(self.members.iter().filter(|it| it.wanted.is_some() || !it.is_gone()));
        let is_ready = |member: &Member| member.live().is_some_and(|live| live.status().is_ready());
        let refusals = self.refusals.iter().map(|(reason, problem)| (*reason, vec![problem.clone()]));
        let troubles = Vec::from_iter(refusals.chain(self.members.iter().filter_map(trouble)));
        let is_unheard = self.members.iter().any(Member::is_unheard);
        let status = self.situation.parent.instance.status();
        let shown = status.plan.as_ref().map(|plan| &plan.id);
        // A plan is shown only once it is whole, so that the id which a person copies is still good.
        let is_whole = verdict.holds_writes || (!is_unheard && self.writes.is_empty());
        let plan = verdict.plan.as_ref().filter(|plan| is_whole || shown == Some(&plan.id));
        let was_at_rest = self.situation.parent.instance.is_settled();
        let rewritten = HashSet::<_>::from_iter(self.writes.iter().filter_map(Write::target));
        let is_open = |member: &&Member| match member.wanted {
            // Be it only the instance's lifecycle, the child has yet to take it in.
            _ if rewritten.contains(member.id()) => true,
            // A wake-up that changes nothing must not show.
            Some(_) if was_at_rest => !member.is_written || !member.live().is_some_and(|live| live.is_settled()),
            Some(_) => !member.is_settled(),
            None => !member.is_gone() || member.secret.is_some(),
        };
        let open = Vec::from_iter(self.members.iter().filter(is_open));
        let only_readers = |member: &&Member| match member.reason() {
            Some(Reason::WaitingForReaders) => !member.found.is_evicting,
            _ => awaits_readers && member.wanted.is_none(),
        };
        let (reason, message) = match (plan, troubles.first(), awaited(open.iter().copied())) {
            (Some(plan), ..) => {
                let lead =
                    plan.revision.as_ref().map_or("The plan is to".to_owned(), |id| format!("Revision {id} would"));
                (Reason::ApprovalRequired, format!("{lead} {}.", in_words(plan)))
            }
            (_, Some((reason, problems)), _) => (*reason, problems[0].message.clone()),
            _ if verdict.holds_writes => (Reason::Planning, "Waiting until every child can be planned.".to_owned()),
            (.., Some(message)) if publishes && open.iter().all(only_readers) => (Reason::WaitingForReaders, message),
            (.., Some(message))
                if open.iter().all(|it| it.is_gone() || it.reason() == Some(Reason::WaitingForDependency))
                    && self.writes.is_empty() =>
            {
                (Reason::WaitingForDependency, message)
            }
            (.., Some(message)) => (Reason::Applying, message),
            _ if matches!(self.goal, Goal::Delete) => (Reason::Deleted, String::new()),
            _ if publishes && self.target().is_some_and(|target| !target.is_partial) => {
                (Reason::UpToDate, String::new())
            }
            _ => (Reason::WaitingForDependency, "A part of the module is not known yet.".to_owned()),
        };
        Progress {
            reason,
            message,
            problems: troubles.into_iter().flat_map(|(_, problems)| problems).collect(),
            tally: Tally { total: counted.len(), ready: counted.iter().filter(|member| is_ready(member)).count() },
            is_ready: self.members.iter().filter(|it| it.course == Course::Stays && !it.is_gone()).all(is_ready),
            polls: self.members.iter().any(|member| member.found.is_stirring && member.is_unheard()),
        }
    }
}
