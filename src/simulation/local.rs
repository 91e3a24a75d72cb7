//! The real local runner, with its records in memory. Each step is one `apply --yes`.

use std::{collections::BTreeMap, io, path::PathBuf, sync::Arc, time::Duration};

use bytes::Bytes;
use fastrand::Rng;
use parking_lot::Mutex;

use super::{
    faults::{Call, Effect, Fault, Process},
    judge::Statuses,
    provider::Simulated,
    story::Driver,
    world::{Shared, World},
};
use crate::{
    engine::Engine,
    manifest::{
        ObjectRef,
        stack::{Object, Stack},
    },
    runner::{
        self, Cancellation, Context, Goal,
        instance::{
            assembly::{Assembled, Assembly},
            catalogue::Catalogue,
        },
        reporter::Silent,
        serials::Serials,
    },
    source::{Lines, Origin},
    status::{Reason, Status},
    store::RecordStore,
};

type Disk = Arc<Mutex<BTreeMap<ObjectRef, Bytes>>>;

pub struct Local {
    world: Shared,
    rng: Rng,
    disk: Disk,
    serials: Serials,
    /// The last run ended in order, so `serials` are the newest.
    is_informed: bool,
    statuses: Statuses,
}

struct Folder {
    process: Process,
    disk: Disk,
}

fn write(disk: &Disk, world: &mut World, id: &ObjectRef, record: Option<&[u8]>) {
    world.note_record(&id.name, record);
    world.writes += 1;
    match record {
        Some(record) => disk.lock().insert(id.clone(), Bytes::copy_from_slice(record)),
        None => disk.lock().remove(id),
    };
}

impl RecordStore for Folder {
    fn path(&self, id: &ObjectRef) -> PathBuf {
        id.name.clone().into()
    }

    fn list(&self) -> anyhow::Result<Vec<ObjectRef>> {
        Ok(self.disk.lock().keys().cloned().collect())
    }

    fn read(&self, id: &ObjectRef) -> io::Result<Option<Bytes>> {
        Ok(self.disk.lock().get(id).cloned())
    }

    fn put(&self, id: &ObjectRef, record: Option<&[u8]>) -> io::Result<()> {
        match self.process.perform(Effect::Write, "a write of a record", |world| write(&self.disk, world, id, record)) {
            Call::Done(()) => Ok(()),
            Call::NotDone(fault) | Call::DoneBut((), fault) => {
                Err(io::Error::other(if fault == Fault::Crash { "crashed" } else { "the disk failed" }))
            }
        }
    }

    /// The user does not go back for it, which is the worse case.
    fn rescue(&self, _: &[u8]) -> Option<PathBuf> {
        Some("elsewhere".into())
    }

    fn is_locked_elsewhere(&self) -> bool {
        false
    }
}

impl Local {
    fn stack(&self) -> Stack {
        let world = &mut *self.world.lock();
        let manifests: Vec<_> = match &world.platform {
            Some(platform) => {
                platform.written().map(|name| platform.manifest(name)).chain([platform.module()]).collect()
            }
            None => {
                world.consent.leaving =
                    world.records.keys().filter(|name| !world.repository.has(name)).cloned().collect();
                let grants = world.repository.grants().filter_map(|(grant, is_written)| is_written.then_some(grant));
                world.repository.written().map(|number| world.repository.manifest(number)).chain(grants).collect()
            }
        };
        let origin = Arc::new(Origin { file: "stack.yaml".into(), lines: Lines::default() });
        let objects = manifests.into_iter().map(|it| Object {
            id: ObjectRef::of(&it).unwrap(),
            manifest: it.into(),
            origin: origin.clone(),
            compiled: None,
        });
        Stack::new(objects.collect()).unwrap()
    }

    /// With instances, a run prunes only while one is being deleted, so that others ask before they delete a child.
    fn goal_of_the_unwritten(&self) -> Goal {
        let Some(platform) = &mut self.world.lock().platform else { return Goal::Delete };
        platform.ledger.prunes = platform.instances.values().any(|instance| instance.is_deleted);
        // A run has the last word on everything that was written before it.
        platform.ledger.may_lag = false;
        if platform.ledger.prunes { Goal::Delete } else { Goal::LeaveAlone }
    }

    fn id(&self, name: &str) -> Option<ObjectRef> {
        self.disk.lock().keys().find(|id| id.name == name).cloned()
    }
}

impl Driver for Local {
    type Backup = Bytes;
    const IS_LOCAL: bool = true;

    fn new(world: &Shared, rng: Rng) -> Self {
        let (disk, serials, statuses) = Default::default();
        Self { world: world.clone(), rng, disk, serials, is_informed: true, statuses }
    }

    async fn work(&mut self, time: Duration) {
        let process = Process::new(&self.world, "apply");
        let (clock, approvals) = {
            let world = &mut *self.world.lock();
            world.say("apply");
            let own = world.repository.resources.iter().flat_map(|it| it.approvals.clone());
            (world.clock, own.chain(world.platform.iter().flat_map(|it| it.approvals.clone())).collect())
        };
        let context = Context {
            engine: Engine::new(runner::POLICY, Arc::new(Simulated(process.clone())), Arc::new(clock)),
            store: Arc::new(Folder { process: process.clone(), disk: self.disk.clone() }),
            reporter: Arc::new(Silent),
            stop: Cancellation::default(),
            parallelism: self.rng.usize(1..5),
            approvals,
            command: "tfbridge apply".into(),
            state_flags: String::new(),
            digest_key: "key".into(),
            reads: Arc::default(),
            cluster: None,
            surroundings: Arc::default(),
        };
        let (mut stack, unwritten) = (self.stack(), self.goal_of_the_unwritten());
        let (catalogue, errors) = Catalogue::read(&mut stack, &context.engine, None).await;
        assert!(errors.is_empty(), "{errors:?}");
        let assembly = Assembly::new(context, stack, &catalogue);
        let Assembled { run, overlay, .. } = assembly.of_records(Goal::Converge, unwritten).await.unwrap();
        self.serials.tell(&run);
        run.plan().await;
        let goes_on = !process.is_dead() && overlay.commit().is_ok();
        if goes_on {
            run.apply().await;
        }
        (self.statuses, self.is_informed) = (Statuses::new(), goes_on && !process.is_dead());
        if self.is_informed {
            self.serials = self.serials.after(&run);
            let units = run.units.iter().filter(|unit| unit.status().reason() != Some(Reason::Deleted));
            self.statuses.extend(units.map(|unit| (unit.id.name.clone(), Status::clone(&unit.status()))));
        }
        tokio::time::sleep(time).await;
    }

    fn statuses(&self) -> Statuses {
        self.statuses.clone()
    }

    fn back_up(&self, name: &str) -> Option<Bytes> {
        let id = self.id(name)?;
        self.disk.lock().get(&id).cloned()
    }

    fn restore(&mut self, name: &str, backup: Bytes) -> bool {
        let serial = self.world.lock().records.get(name).map(|record| record.serial);
        let is_known = self.is_informed && self.statuses.get(name).is_some_and(|status| status.record_serial == serial);
        let (Some(id), true) = (self.id(name), is_known) else { return false };
        write(&self.disk, &mut self.world.lock(), &id, Some(&backup));
        true
    }
}
