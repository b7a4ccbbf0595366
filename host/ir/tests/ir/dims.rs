use proptest::prelude::*;
use tensorcell_ir::Dim;

/// Builds the same expression over symbols and over the numbers that they stand for.
fn expression(steps: &[(u8, u8)], sizes: [i64; 2]) -> (Dim, i64) {
    steps.iter().fold((Dim::Known(1), 1), |(dim, number), &(operator, operand)| {
        let (other, value) = match operand {
            0 | 1 => (Dim::named(["a", "b"][operand as usize]), sizes[operand as usize]),
            _ => (Dim::Known(i64::from(operand) - 2), i64::from(operand) - 2),
        };
        match operator {
            0 => (&dim + &other, number + value),
            1 => (&dim - &other, number - value),
            2 => (&dim * &other, number * value),
            _ => (dim.div_floor(2), number.div_euclid(2)),
        }
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4000, ..crate::seeded() })]

    #[test]
    fn symbolic_results_agree_with_concrete_ones(
        steps in prop::array::uniform2(prop::collection::vec((0..4u8, 0..5u8), 0..6)),
        sizes in prop::array::uniform2(0..9i64),
    ) {
        let [(a, x), (b, y)] = steps.map(|steps| expression(&steps, sizes));
        prop_assert!(a.known().is_none_or(|known| known == x));
        prop_assert!(a.lower_bound().is_none_or(|bound| bound <= x));
        prop_assert!(!a.same(&b) || x == y);
        prop_assert!(!a.differs(&b) || x != y);
    }
}

#[test]
fn polynomials_are_canonical() {
    let a = Dim::named("a");
    let b = Dim::named("b");
    assert!((&(&a + &b) * &(&a - &b)).same(&(&(&a * &a) - &(&b * &b))));
    assert_eq!((&(&a * 12) * &b).div_exact(&(&b * 4)), Some(&a * 3));
    assert_eq!((&(&a * &b) * 2).to_string(), "2*a*b");
    assert_eq!((&a - 1).to_string(), "a-1");
    assert!(a.broadcast(&b).broadcast(&a).same(&b.broadcast(&a)));
    assert!((&a - 3).div_floor(2).same(&(&(&a + 1).div_floor(2) - 2)));
    assert_eq!(&Dim::Known(i64::MAX) + 1, Dim::Unknown);
}
