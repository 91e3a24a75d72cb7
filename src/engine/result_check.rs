//! Checks the result of a quick change within the call that made it, so that the caller has one record to store.
//!
//! Until it is stored, a result lives only in this process. So the check gets little time, and a slow change gets none.

use std::time::Duration;

use super::{Done, Engine, Next, Outcome, RecordChange, Request, ReviewedPlan, Verb, record::Record};
use crate::{claim::Rules, plugin::RatePriority, status::Reason};

/// A change that takes longer is worth a status of its own, and its request may be out of date.
pub const QUICK_CHANGE: Duration = Duration::from_secs(1);
/// Where a lost result would leave an object in a cloud. Other checks may take as long as a quick change.
const PATIENCE: Duration = Duration::from_millis(250);

/// Returns `result` as it is unless the check finds the object up to date in time. The caller's next call then checks.
pub async fn with_check(engine: &Engine, request: Request, result: Outcome) -> Outcome {
    let is_due = matches!(result.done, Some(Done::Created | Done::Updated)) && result.next == Next::Continue;
    // The check's status would hide a warning.
    let is_plain = result.status.problems.is_empty() && !result.has_deposed;
    let (RecordChange::Write(record), true) = (&result.record, is_due && is_plain && !opens_ephemeral(&request)) else {
        return result;
    };
    let is_logical = Record::decode(record).is_ok_and(|record| Rules::of(record.type_name()).logical);
    // An empty plan was reviewed, so that nothing is prepared.
    let request = Request { record: Some(record.clone()), reviewed: Some(ReviewedPlan::default()), ..request };
    let patience = if is_logical { QUICK_CHANGE } else { PATIENCE };
    // The plan before the change has had this object's turn.
    let check = tokio::time::timeout(patience, engine.pass(Verb::Apply, &request, RatePriority::Exempt)).await;
    match check {
        Ok(check) if check.status.reason() == Some(Reason::UpToDate) && check.done.is_none() => merged(result, check),
        _ => result,
    }
}

/// One whose opening is cut short would never be closed. Those of a local run are open already.
fn opens_ephemeral(request: &Request) -> bool {
    let mut manifests =
        request.related.values().map(|it| &it.object).filter(|it| it.id.is_config()).chain([&request.manifest]);
    request.shared.is_none() && manifests.any(|it| it.spec.ephemeral_inputs().next().is_some())
}

fn merged(result: Outcome, check: Outcome) -> Outcome {
    let mut assumed_free = [result.assumed_free, check.assumed_free].concat();
    assumed_free.sort();
    assumed_free.dedup();
    Outcome {
        record: if check.record == RecordChange::Keep { result.record } else { check.record },
        operation: result.operation,
        done: result.done,
        audit: [result.audit, check.audit].concat(),
        untracked: [result.untracked, check.untracked].concat(),
        assumed_free,
        ..check
    }
}
