//! A parallel walk in the order of inputs.

use std::collections::VecDeque;

use tokio::task::JoinSet;

use crate::graph::Order;

#[derive(Clone, Copy)]
pub enum Direction {
    InputsFirst,
    ReadersFirst,
}

/// Visits each node once those before it are done, `limit` at a time. A visit that panics harms no other.
pub async fn walk<F>(order: &Order, direction: Direction, limit: usize, mut visit: impl FnMut(usize) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let (before, after) = match direction {
        Direction::InputsFirst => (&order.inputs, &order.readers),
        Direction::ReadersFirst => (&order.readers, &order.inputs),
    };
    let mut waiting: Vec<usize> = before.iter().map(Vec::len).collect();
    let mut ready: VecDeque<usize> = (0..waiting.len()).filter(|&node| waiting[node] == 0).collect();
    let mut running = JoinSet::new();
    loop {
        while running.len() < limit
            && let Some(node) = ready.pop_front()
        {
            let work = visit(node);
            running.spawn(async move {
                work.await;
                node
            });
        }
        let Some(finished) = running.join_next().await else { return };
        for &next in finished.iter().flat_map(|&node| &after[node]) {
            waiting[next] -= 1;
            if waiting[next] == 0 {
                ready.push_back(next);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;

    use super::*;

    #[tokio::test]
    async fn a_long_chain_is_walked_in_order_either_way() {
        let order = Order::new((0..20_000).map(|node: usize| Vec::from_iter(node.checked_sub(1))).collect());
        for (direction, first) in [(Direction::InputsFirst, 0), (Direction::ReadersFirst, 19_999)] {
            let visited = Arc::new(Mutex::new(Vec::new()));
            let visit = |node| {
                let visited = visited.clone();
                async move { visited.lock().push(node) }
            };
            walk(&order, direction, 10, visit).await;
            assert!(visited.lock().iter().copied().eq((0..20_000_usize).map(|step| step.abs_diff(first))));
        }
    }

    #[tokio::test]
    async fn independent_nodes_run_together_up_to_the_limit() {
        let counts = Arc::new(Mutex::new((0, 0)));
        let visit = |_| {
            let counts = counts.clone();
            async move {
                counts.lock().0 += 1;
                tokio::task::yield_now().await;
                let mut counts = counts.lock();
                *counts = (counts.0 - 1, counts.1.max(counts.0));
            }
        };
        walk(&Order::new(vec![Vec::new(); 9]), Direction::InputsFirst, 3, visit).await;
        assert_eq!(*counts.lock(), (0, 3));
    }
}
