//! An operator who turns encryption on, and then rotates the key again and again, as the guide says.

use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::Value as Json;
use tokio::task::JoinHandle;

use super::{
    api_server::ApiServer,
    cluster::{Cluster, STATE_NAMESPACE},
    faults::Process,
    story::Story,
    transport,
    world::Shared,
};
use crate::{
    cluster,
    store::{
        envelope,
        keys::{self, Keys},
        rekey,
        secrets::Records,
    },
};

/// More than a story has steps for.
const LAST_KEY: u8 = 32;

/// For the judge, who reads every record.
pub fn all_keys() -> Keys {
    thread_local!(static ALL: Keys = keys::numbered(&Vec::from_iter(1..=LAST_KEY)));
    ALL.with(Keys::clone)
}

/// Each stage is reached by all controllers before the next begins.
#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    OneKey,
    NewKeyReads,
    NewKeyWrites,
}

#[derive(Default)]
pub struct Rotation {
    /// Zero stands for no encryption.
    old: u8,
    phase: Phase,
    /// `state rekey --cluster`, which ends with whether it succeeded.
    command: Option<JoinHandle<bool>>,
}

impl Rotation {
    pub fn stage(&self) -> u8 {
        3 * self.old + self.phase as u8
    }

    pub fn keys(&self) -> Keys {
        let (old, new) = (self.old, self.old + 1);
        match (self.phase, old) {
            (Phase::OneKey, 0) => Keys::default(),
            (Phase::OneKey, _) => keys::numbered(&[old]),
            (Phase::NewKeyReads, 0) => keys::numbered(&[new]).only_reading(),
            (Phase::NewKeyReads, _) => keys::numbered(&[old, new]),
            (Phase::NewKeyWrites, 0) => keys::numbered(&[new]),
            (Phase::NewKeyWrites, _) => keys::numbered(&[new, old]),
        }
    }

    /// Whether a record's Secret can be put back, without bringing back a key that is on its way out.
    pub fn may_restore(&self, secret: &Json) -> bool {
        let head = serde::Deserialize::deserialize(&secret["metadata"]).unwrap();
        envelope::key_id(&head) == self.keys().writing_id()
    }

    pub fn interrupt(&mut self) {
        self.command.take().inspect(|command| command.abort());
    }

    pub fn advance(&mut self, world: &Shared, server: &Arc<Mutex<ApiServer>>) {
        match (self.phase, &self.command) {
            (Phase::OneKey, _) => self.phase = Phase::NewKeyReads,
            (Phase::NewKeyReads, _) => self.phase = Phase::NewKeyWrites,
            (Phase::NewKeyWrites, Some(command)) if !command.is_finished() => return,
            (Phase::NewKeyWrites, _) => match self.command.take().and_then(FutureExt::now_or_never) {
                Some(Ok(true)) => self.drop_old_key(world, &server.lock()),
                _ => self.start_command(world, server),
            },
        }
        world.lock().say(format!("operator: the rotation of keys is at stage {}", self.stage()));
    }

    /// It is repeated at once when it fails, as long as its process lives.
    fn start_command(&mut self, world: &Shared, server: &Arc<Mutex<ApiServer>>) {
        let client = transport::client(&Process::new(world, "state rekey"), server);
        let records = Records::new(&cluster::Cluster::new(client), STATE_NAMESPACE.into(), None, self.keys());
        self.command = Some(tokio::spawn(async move {
            for _ in 0..5 {
                if rekey::cluster(&records).await.is_ok_and(|all| all.iter().all(|it| it.result.is_ok())) {
                    return true;
                }
            }
            false
        }));
    }

    fn drop_old_key(&mut self, world: &Shared, server: &ApiServer) {
        (self.old, self.phase) = (self.old + 1, Phase::OneKey);
        let world = &mut *world.lock();
        world.counts.key_rotations += 1;
        let mut records = server.objects.iter().filter(|(_, it)| it["type"] == "tfbridge.dev/record");
        if let Some((key, _)) = records.find(|(_, secret)| !self.may_restore(secret)) {
            world.violation.get_or_insert(format!("state rekey succeeded, and {} has the old key", key.name));
        }
    }
}

#[test]
fn keys_are_rotated_under_faults_and_no_rule_is_broken() {
    let rotations = |seed| {
        let story = Story::random(seed);
        let counts = super::outcome(&story.play::<Cluster>(), seed, story.schedule, super::TRACE_LINES);
        counts.unwrap_or_else(|failure| panic!("{failure}")).key_rotations
    };
    assert!((100..104).map(rotations).sum::<u64>() > 0);
}
