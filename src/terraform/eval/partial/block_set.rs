//! A set of blocks that is cheap to copy.
//!
//! A value such as `module.m[*].id` names one block for each instance of the call, and each instance that reads the
//! value names them all again. Copying them one by one would cost the square of their number.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

/// What the blocks in all instances of one module have in common: the branch, and the block's address in the module.
pub type Declaration = (usize, Rc<str>);

#[derive(Clone, Default)]
pub struct BlockSet(BTreeMap<Declaration, Rc<BTreeSet<usize>>>);

impl BlockSet {
    pub fn insert(&mut self, declaration: Declaration, block: usize) {
        self.merge(declaration, Rc::new([block].into()));
    }

    pub fn extend(&mut self, other: &Self) {
        other.0.iter().for_each(|(declaration, blocks)| self.merge(declaration.clone(), blocks.clone()));
    }

    fn merge(&mut self, declaration: Declaration, mut fewer: Rc<BTreeSet<usize>>) {
        let own = self.0.entry(declaration).or_default();
        if own.len() < fewer.len() {
            std::mem::swap(own, &mut fewer);
        }
        if !Rc::ptr_eq(own, &fewer) && !fewer.is_subset(own) {
            Rc::make_mut(own).extend(fewer.iter());
        }
    }

    pub fn blocks(&self) -> BTreeSet<usize> {
        self.without(&BTreeSet::new())
    }

    pub fn without(&self, declarations: &BTreeSet<&Declaration>) -> BTreeSet<usize> {
        let others = self.0.iter().filter(|(declaration, _)| !declarations.contains(declaration));
        others.flat_map(|(_, blocks)| blocks.iter().copied()).collect()
    }
}
