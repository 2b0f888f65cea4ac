//! The Pareto front of points that have several costs.

/// For each point, whether no other is as cheap in every cost and cheaper in one.
pub(crate) fn front(costs: &[Vec<f64>]) -> Vec<bool> {
    // In this order a point comes after all that beat it, and one of those is on the front.
    let mut order: Vec<usize> = (0..costs.len()).collect();
    order.sort_by(|&a, &b| {
        let each = costs[a].iter().zip(&costs[b]).map(|(a, b)| a.total_cmp(b));
        each.fold(std::cmp::Ordering::Equal, std::cmp::Ordering::then)
    });
    let (mut on_front, mut members) = (vec![false; costs.len()], Vec::new());
    for index in order {
        if !members
            .iter()
            .any(|member: &&Vec<f64>| beats(member, &costs[index]))
        {
            members.push(&costs[index]);
            on_front[index] = true;
        }
    }
    on_front
}

fn beats(a: &[f64], b: &[f64]) -> bool {
    a != b && a.iter().zip(b).all(|(a, b)| a <= b)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_front_is_that_of_comparing_every_pair(
            points in prop::collection::vec(prop::array::uniform3(0_u8..5), 0..40)
        ) {
            let unbeaten = |&[x, y, z]: &[u8; 3]| {
                !points.iter().any(|&[a, b, c]| a <= x && b <= y && c <= z && a + b + c < x + y + z)
            };
            let costs: Vec<_> = points.iter().map(|point| point.map(f64::from).to_vec()).collect();
            prop_assert_eq!(front(&costs), points.iter().map(unbeaten).collect::<Vec<_>>());
        }
    }
}
