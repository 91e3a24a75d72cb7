//! Seeded property tests of the plan rules.

use proptest::{collection, option, prelude::*, test_runner::RngSeed};
use serde_json::{Value as Json, json};

use super::{changes::differences, checks, ignore::Ignored, ownership::*, proposed::proposed_new};
use crate::{
    schema::fixtures::{pool, wire, written_as},
    value::Value,
};

fn states() -> impl Strategy<Value = Value> {
    let word = || option::of("[ab]");
    let rules = collection::btree_map(0..4u8, (word(), word()), 0..3);
    let node = option::of((option::of(0..3u8), word(), word()));
    (word(), word(), word(), option::of(collection::btree_map("[kl]", "[ab]", 0..3)), rules, node).prop_map(|(arn, zone, description, labels, rules, node)| {
        let rules: Vec<Json> = rules.iter().map(|(port, (note, id))| json!({"from_port": port, "note": note, "rule_id": id})).collect();
        let node: Vec<Json> = node.iter().map(|(size, image, serial)| json!({"disk_size_gb": size, "image": image, "serial": serial})).collect();
        wire(json!({"arn": arn, "zone": zone, "description": description, "labels": labels, "rule": rules, "node_config": node}))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_proposal_is_a_valid_plan_and_settles(prior in states(), wanted in states()) {
        let block = pool().block;
        let config = block.without_computed_only(wanted);
        let proposed = proposed_new(&block, &prior, &config);
        prop_assert_eq!(checks::plan_violations(&block, &prior, &config, &proposed), []);
        prop_assert_eq!(proposed_new(&block, &proposed, &config), proposed);
    }

    #[test]
    fn ignoring_everything_proposes_the_prior_state(prior in states(), wanted in states()) {
        let block = pool().block;
        let config = Ignored::parse(&block, &["*".into()]).0.in_config(&block, &prior, wanted);
        prop_assert_eq!(proposed_new(&block, &prior, &config), prior);
    }

    #[test]
    fn an_empty_spec_changes_nothing(prior in states()) {
        let (schema, mut pins) = (pool(), Pins::default());
        let written = written_as(&schema, json!({}));
        let plan = |config: Value| proposed_new(&schema.block, &prior, &schema.block.fill_absent(config));
        let first = plan(written.clone());
        pins.advance(Ownership { block: &schema.block, written: &written, last: &Json::Null, prior: &prior, inherited: &Inherited::default() }.resets(&first), &first);
        prop_assert_eq!(&plan(pins.pin(written)), &prior);
    }

    #[test]
    fn states_differ_exactly_when_changes_are_shown(a in states(), b in states()) {
        let block = pool().block;
        prop_assert_eq!(differences(&block.view(&a), &block.view(&b)).is_empty(), a == b);
        prop_assert_eq!(checks::result_violations(&a, &b).is_empty(), a == b);
    }
}
