//! Comparing a record from a backup with later ones, and putting it back.

use bytes::Bytes;
use jiff::Timestamp;

use super::{OperationState, Record, RemoteObject, moving::Movable};
use crate::{
    claim::{NO_ID, Rules},
    manifest::ObjectRef,
    value::Value,
};

/// Attributes that a cloud gives an object once, and that another object of the same name does not share.
const BIRTHMARKS: [&str; 12] = [
    "/arn",
    "/uid",
    "/uuid",
    "/uniqueId",
    "/resourceId",
    "/metadata/0/uid",
    "/createDate",
    "/createTime",
    "/createdAt",
    "/createdDate",
    "/creationDate",
    "/creationTimestamp",
];

impl RemoteObject {
    /// Whether it was made at another time than `earlier`, whatever their names.
    pub fn is_reborn(&self, earlier: &Self) -> bool {
        BIRTHMARKS.into_iter().any(|pointer| {
            let marks = [self, earlier].map(|object| object.view.pointer(pointer).and_then(|mark| mark.as_str()));
            matches!(marks, [Some(own), Some(other)] if !own.is_empty() && !other.is_empty() && own != other)
        })
    }

    fn secrets(&self) -> Vec<Option<serde_json::Value>> {
        let view = self.view();
        self.secret_paths.iter().map(|path| view.at(path).map(Value::reveal)).collect()
    }
}

/// `None` for the ID of a type that has none.
pub fn telling_id(id: Option<&str>) -> Option<&str> {
    id.filter(|id| !NO_ID.contains(id))
}

/// A record, as far as a restore is concerned.
#[derive(Clone)]
pub struct Restorable {
    pub record: Movable,
    /// As it is stored, in whichever format.
    pub bytes: Bytes,
}

impl From<Movable> for Restorable {
    fn from(record: Movable) -> Self {
        Self { bytes: record.encode(), record }
    }
}

impl Restorable {
    pub fn open(id: &ObjectRef, bytes: Bytes) -> Result<Self, String> {
        let record = Movable::open(&bytes)?;
        if record.id() == id { Ok(Self { record, bytes }) } else { Err(format!("it belongs to {}", record.id())) }
    }

    fn inner(&self) -> &Record {
        &self.record.0
    }

    /// The outputs of an instance are none.
    fn object(&self) -> Option<&RemoteObject> {
        self.inner().present().filter(|_| self.inner().inventory.is_none())
    }

    pub fn has_object(&self) -> bool {
        self.object().is_some()
    }

    /// As a status shows it.
    pub fn remote_id(&self) -> Option<&str> {
        self.object()?.public_id()
    }

    /// Its object exists only in the record, as a generated password does.
    pub fn is_logical(&self) -> bool {
        self.has_object() && Rules::of(self.inner().type_name()).logical
    }

    pub fn is_pending(&self) -> bool {
        matches!(self.inner().operation(), OperationState::Announced(_))
    }

    /// Equal for a record and all that were made from it.
    pub fn lineage(&self) -> String {
        self.inner().digest(&"lineage".into())
    }

    /// The claims that show another record which has them to have one of its objects. A claim that is not exclusive
    /// does so only if one of the two has imported its object.
    pub fn claims(&self) -> impl Iterator<Item = (&String, bool)> {
        self.inner().objects().filter(|object| !object.missing).flat_map(|object| {
            let is_proof = |claim: &String| object.adopted || object.claims.exclusive().any(|own| own == claim);
            object.claims.all().map(move |claim| (claim, is_proof(claim)))
        })
    }

    pub fn has_object_of(&self, earlier: &Self) -> bool {
        self.object().zip(earlier.object()).is_some_and(|(own, its)| {
            own.is_same_object(its) && !own.is_reborn(its) && (!self.is_logical() || own.secrets() == its.secrets())
        })
    }

    /// With no trust in what may have changed since, and past `newest`, the last serial that its resource had.
    pub fn distrusted(&self, newest: Option<u64>, keeps_outputs: bool) -> Self {
        let mut record = self.inner().clone();
        let newest = newest.unwrap_or_default().max(record.serial);
        if self.is_pending() {
            record.lose_result(None);
        }
        if let Some(inventory) = &mut record.inventory {
            (inventory.approvals, inventory.grants) = (newest, Vec::new());
            record.current.take_if(|_| !keeps_outputs);
        } else {
            record.accept_as_restored(newest);
        }
        record.advance_serial(newest, None, Timestamp::UNIX_EPOCH);
        Movable(record).into()
    }
}
