//! The moves of a local run or a preview. They are only staged, and written when an apply begins.

use std::{
    collections::{BTreeSet, HashMap},
    convert::Infallible,
    sync::Arc,
};

use bytes::Bytes;
use jiff::Timestamp;

use crate::{
    engine::{
        Movable, Outcome, Stop,
        moves::{Halt, Ledger, Party, arrive},
    },
    manifest::{Manifest, ObjectRef, moved_from::FIELD, stack::Stack},
    runner::{Context, Goal, Run, View, expand::overlay::Overlay},
    status::{ProblemReason, Reason},
    store::RecordStore,
    system::{Clock, SystemClock},
};

/// By heir: its source, or why it has not got the record.
pub type Arrivals = HashMap<ObjectRef, Result<ObjectRef, Stop>>;

struct Files<'a> {
    overlay: &'a Overlay,
    stack: &'a Stack,
    /// Absent where no provider is at hand.
    context: Option<&'a Context>,
    /// A record that the files lack is to be deleted. Otherwise its manifest may be in other files.
    prunes: bool,
    children: BTreeSet<ObjectRef>,
}

impl Ledger for Files<'_> {
    type Error = Infallible;

    fn now(&self) -> Timestamp {
        self.context.map_or_else(|| SystemClock.now(), |context| context.engine.clock().now())
    }

    fn needs_consent(&self) -> bool {
        self.context.is_some_and(|context| context.cluster.is_some())
    }

    async fn look_up(&mut self, id: &ObjectRef) -> Result<Party, Infallible> {
        let cluster = self.context.and_then(|context| context.cluster.as_ref());
        let written = self.stack.objects.get(id).map(|object| Arc::new(object.parse()));
        let manifest = written.or_else(|| Some(cluster?.related(id)?.object));
        let party = Party::new(id, manifest, self.overlay.read(id).as_ref().map(Option::as_deref));
        Ok(Party {
            is_busy: cluster.is_some_and(|cluster| cluster.is_busy(id)),
            is_leaving: party.is_leaving && (self.prunes || cluster.is_some()),
            is_child: party.is_child || self.children.contains(id),
            ..party
        })
    }

    async fn swap(&mut self, record: &Movable) -> Result<(), Infallible> {
        self.overlay.stage_step(record.id().clone(), record.encode());
        Ok(())
    }

    async fn translate(&mut self, heir: &Arc<Manifest>, source: Bytes) -> Result<Outcome, Halt<Infallible>> {
        let refusal = |why| Halt::Stopped(Stop::invalid_spec(ProblemReason::NotAllowed, FIELD, why));
        let context = self.context.ok_or_else(|| refusal("another kind takes a provider: use movedFrom".to_owned()))?;
        let run = Run::of_chosen(context.clone(), self.stack.clone(), |id| id.has_record().then_some(Goal::Converge));
        let run = run.map_err(|error| refusal(error.to_string()))?;
        let request = run.unit(&heir.id).map(|unit| run.request(unit, View::Recorded)).unwrap_or_default();
        Ok(context.engine.move_record(request, &source).await)
    }
}

impl Files<'_> {
    /// Why a resource that may be due a record has not so much as asked for it.
    async fn why_untried(&mut self, id: &ObjectRef) -> Option<Stop> {
        let Ok(party) = self.look_up(id).await;
        let manifest = party.manifest.as_ref().filter(|_| !party.record.is_owner())?;
        if party.is_unreadable {
            let opened = self.overlay.read(id).map_err(|error| error.to_string());
            let why = opened.and_then(|record| Movable::open(&record.unwrap_or_default())).err();
            Some(Stop::invalid_record(why.unwrap_or_else(|| "the record is that of another object".to_owned())))
        } else if party.is_paused() {
            Some(Stop::paused())
        } else {
            let is_invalid = manifest.has_moved_from() && manifest.moved_from().is_none();
            is_invalid.then(|| Stop::failed(Reason::InvalidSpec, manifest.problems.clone()))
        }
    }
}

/// Stages every move that the files ask for, and the rest of those that were cut short.
pub async fn stage(
    overlay: &Overlay,
    stack: &Stack,
    context: Option<&Context>,
    (written, absent): (Goal, Goal),
) -> anyhow::Result<Arrivals> {
    let open = |id: &ObjectRef| Movable::open(&overlay.read(id).ok()??).ok();
    let records = Vec::from_iter(overlay.list()?.iter().filter_map(open));
    let children = records.iter().filter(|it| it.is_owner()).flat_map(Movable::children).cloned().collect();
    // Destroying an old name must not take the record back from its heir.
    let takes_back = written != Goal::Delete;
    let mut files = Files { overlay, stack, context, prunes: takes_back && absent == Goal::Delete, children };
    let asking = stack.objects.values().filter(|it| it.id.has_record() && !it.manifest["spec"]["movedFrom"].is_null());
    let former = records.iter().flat_map(Movable::origins).filter(|id| takes_back && stack.objects.contains_key(id));
    // An arriving instance sees to its children.
    let of_instances = BTreeSet::from_iter(records.iter().flat_map(Movable::children));
    let arriving = records.iter().filter(|it| it.arriving_from().is_some()).map(Movable::id);
    let arriving = arriving.filter(|id| !of_instances.contains(id));
    let (due, mut arrivals) =
        (BTreeSet::from_iter(asking.map(|it| &it.id).chain(former).chain(arriving)), Arrivals::new());
    // In a chain of moves, each may have waited for the one before.
    loop {
        let mut has_progressed = false;
        for &id in &due {
            let heirs =
                records.iter().filter(|it| takes_back && it.origins().any(|it| it == id)).map(|it| it.id().clone());
            match Box::pin(arrive(&mut files, id, &Vec::from_iter(heirs))).await {
                Ok(None) => {}
                Ok(Some(source)) => has_progressed |= !matches!(arrivals.insert(id.clone(), Ok(source)), Some(Ok(_))),
                Err(Halt::Stopped(stop)) => drop(arrivals.insert(id.clone(), Err(stop))),
            }
        }
        if !has_progressed {
            break;
        }
    }
    for &id in &due {
        if files.prunes && !arrivals.contains_key(id) {
            arrivals.extend(files.why_untried(id).await.map(|stop| (id.clone(), Err(stop))));
        }
    }
    // A tombstone serves only a resource that is still in the files, or a move that is not finished.
    let spent = overlay.staged().into_iter().map(|(id, _)| id).filter(|id| !stack.objects.contains_key(id));
    for id in spent.filter(|_| arrivals.values().all(Result::is_ok)) {
        if open(&id).is_some_and(|record| !record.is_owner() && record.arriving_from().is_none()) {
            overlay.stage(id, None);
        }
    }
    Ok(arrivals)
}
