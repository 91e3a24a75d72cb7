//! The order in which numbered objects can be visited. It takes linear time and no recursion.

/// The edges inside a cycle are left out, so every walk ends.
#[derive(Default)]
pub struct Order {
    pub inputs: Vec<Vec<usize>>,
    pub readers: Vec<Vec<usize>>,
    /// Groups of nodes that all read each other, directly or not.
    pub knots: Vec<Vec<usize>>,
}

impl Order {
    pub fn new(mut inputs: Vec<Vec<usize>>) -> Self {
        for edges in &mut inputs {
            edges.sort_unstable();
            edges.dedup();
        }
        let mut knots = components(&inputs);
        knots.retain(|group| group.len() > 1 || inputs[group[0]].contains(&group[0]));
        for knot in &mut knots {
            knot.sort_unstable();
            for &member in knot.iter() {
                inputs[member].retain(|input| knot.binary_search(input).is_err());
            }
        }
        Self { readers: reversed(&inputs), inputs, knots }
    }
}

fn reversed(edges: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut reversed = vec![Vec::new(); edges.len()];
    for (from, targets) in edges.iter().enumerate() {
        targets.iter().for_each(|&to| reversed[to].push(from));
    }
    reversed
}

/// The strongly connected components, by Kosaraju's two passes.
fn components(edges: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut seen = vec![false; edges.len()];
    let finished: Vec<usize> = (0..edges.len()).flat_map(|start| post_order(edges, start, &mut seen)).collect();
    let backwards = reversed(edges);
    seen.fill(false);
    let groups = finished.into_iter().rev().map(|start| post_order(&backwards, start, &mut seen));
    groups.filter(|group| !group.is_empty()).collect()
}

fn post_order(edges: &[Vec<usize>], start: usize, seen: &mut [bool]) -> Vec<usize> {
    let (mut order, mut path) = (Vec::new(), Vec::new());
    if !std::mem::replace(&mut seen[start], true) {
        path.push((start, edges[start].iter()));
    }
    while let Some((node, rest)) = path.last_mut() {
        if let Some(&next) = rest.find(|&&next| !seen[next]) {
            seen[next] = true;
            path.push((next, edges[next].iter()));
        } else {
            order.push(*node);
            path.pop();
        }
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_between_two_cycles_is_in_neither() {
        let mut order = Order::new(vec![vec![1], vec![0, 2], vec![3], vec![3], vec![0]]);
        order.knots.sort();
        assert_eq!(order.knots, [vec![0, 1], vec![3]]);
        assert_eq!(order.inputs, [vec![], vec![2], vec![3], vec![], vec![0]]);
    }
}
