//! Random types, beside a type map that lists every entry as the standard's definitions do.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[derive(Debug, Clone, Default)]
struct Naive(Vec<(Predefined, isize)>);

impl Naive {
    fn of(datatype: &Datatype) -> Self {
        let Some((constructor, _)) = datatype.constructor() else {
            let named = datatype.predefined().unwrap();
            return Self(match named.pair() {
                Some((value, index)) => vec![(value, 0), (index, value.size().max(index.size()) as isize)],
                None => vec![(named, 0)],
            });
        };
        let blocks = |old: &Datatype, in_bytes: bool, blocks: Vec<(usize, isize)>| {
            let old = Self::of(old);
            let (extent, unit) = (old.extent(), if in_bytes { 1 } else { old.extent() });
            old.at(blocks
                .iter()
                .flat_map(|&(length, at)| (0..length as isize).map(move |i| at * unit + i * extent)))
        };
        match constructor.clone() {
            Constructor::Dup(old) => Self::of(&old),
            Constructor::Contiguous { count, old } => blocks(&old, true, vec![(count, 0)]),
            Constructor::Vector { count, length, stride, in_bytes, old } => {
                blocks(&old, in_bytes, (0..count as isize).map(|i| (length, i * stride)).collect())
            }
            Constructor::Indexed { blocks: list, in_bytes, old } => blocks(&old, in_bytes, list),
            Constructor::IndexedBlock { length, displacements, in_bytes, old } => {
                blocks(&old, in_bytes, displacements.iter().map(|&at| (length, at)).collect())
            }
            Constructor::Struct(members) => Self(
                members
                    .iter()
                    .flat_map(|(length, at, old)| blocks(old, true, vec![(*length, *at)]).0)
                    .collect(),
            ),
            Constructor::Resized { lb, extent, old } => Self::of(&old).resized(lb, extent),
            Constructor::Subarray { dimensions, order, old } => {
                let taken = dimensions.iter().map(|&[size, length, start]| {
                    (0..size).map(|i| (start..start + length).contains(&i)).collect()
                });
                Self::of(&old).array(taken.collect(), order)
            }
            Constructor::Darray { size, rank, dimensions, order, old } => {
                let mut after = size;
                let taken = dimensions.iter().map(|dimension| {
                    let Dimension { size, distribution, block, processes } = *dimension;
                    after /= processes;
                    let block = block.unwrap_or(if distribution == Distribution::Cyclic {
                        1
                    } else {
                        size.div_ceil(processes)
                    });
                    (0..size).map(|i| i / block % processes == rank / after % processes).collect()
                });
                Self::of(&old).array(taken.collect(), order)
            }
            Constructor::Fortran(_) => unreachable!("the strategy makes none"),
        }
    }

    fn at(&self, displacements: impl Iterator<Item = isize>) -> Self {
        Self(displacements.flat_map(|by| self.0.iter().map(move |&(basic, at)| (basic, at + by))).collect())
    }

    fn resized(&self, lb: isize, extent: isize) -> Self {
        Self(self.data().chain([(Predefined::Lb, lb), (Predefined::Ub, lb + extent)]).collect())
    }

    /// `taken` tells for each dimension which indices are in the part.
    fn array(&self, mut taken: Vec<Vec<bool>>, order: Order) -> Self {
        if order == Order::Fortran {
            taken.reverse();
        }
        let all = taken.iter().fold(vec![true], |outer, inner| {
            outer.iter().flat_map(|a| inner.iter().map(move |b| a & b)).collect()
        });
        let places = (0..all.len()).filter(|&i| all[i]).map(|i| i as isize * self.extent());
        self.at(places).resized(0, all.len() as isize * self.extent())
    }

    fn data(&self) -> impl Iterator<Item = (Predefined, isize)> {
        self.0.iter().copied().filter(|(basic, _)| basic.size() > 0)
    }

    fn markers(&self, kind: Predefined) -> impl Iterator<Item = isize> {
        self.0.iter().filter(move |entry| entry.0 == kind).map(|entry| entry.1)
    }

    fn lb(&self) -> isize {
        self.markers(Predefined::Lb).min().or(self.0.iter().map(|entry| entry.1).min()).unwrap_or(0)
    }

    fn extent(&self) -> isize {
        let end = self.0.iter().map(|(basic, at)| at + basic.size() as isize).max().unwrap_or(0);
        let alignment = self.data().map(|(basic, _)| basic.alignment()).max().unwrap_or(1);
        match self.markers(Predefined::Ub).max() {
            Some(ub) => ub - self.lb(),
            None => ((end - self.lb()) as usize).next_multiple_of(alignment) as isize,
        }
    }

    fn bytes(&self) -> Vec<isize> {
        self.data().flat_map(|(basic, at)| at..at + basic.size() as isize).collect()
    }
}

fn datatypes() -> impl Strategy<Value = Datatype> {
    use Predefined::*;
    let named = prop::sample::select(vec![Char, Int, Int, Double, FloatComplex, ShortInt, DoubleInt, Lb, Ub]);
    named.prop_map(Datatype::from).prop_recursive(3, 16, 3, |old| {
        let (length, distance) = (0..4usize, -9..20isize);
        let order = prop::sample::select(vec![Order::C, Order::Fortran]);
        let part = (0..3usize, 0..3usize, 1..3usize)
            .prop_map(|(start, length, rest)| [start + length + rest - 1, length, start]);
        let dimension = (1..8usize, 0..4usize, 1..4usize).prop_map(|(size, block, processes)| {
            let distribution = if block == 0 { Distribution::Block } else { Distribution::Cyclic };
            Dimension { size, distribution, block: (block > 1).then_some(block), processes }
        });
        prop_oneof![
            old.clone().prop_map(Constructor::Dup),
            (length.clone(), old.clone()).prop_map(|(count, old)| Constructor::Contiguous { count, old }),
            (length.clone(), length.clone(), distance.clone(), any::<bool>(), old.clone()).prop_map(
                |(count, length, stride, in_bytes, old)| Constructor::Vector {
                    count,
                    length,
                    stride,
                    in_bytes,
                    old
                }
            ),
            (vec((length.clone(), distance.clone()), 0..4), any::<bool>(), old.clone())
                .prop_map(|(blocks, in_bytes, old)| Constructor::Indexed { blocks, in_bytes, old }),
            (length.clone(), vec(distance.clone(), 0..4), any::<bool>(), old.clone()).prop_map(
                |(length, displacements, in_bytes, old)| Constructor::IndexedBlock {
                    length,
                    displacements,
                    in_bytes,
                    old
                }
            ),
            vec((length, distance.clone(), old.clone()), 0..4).prop_map(Constructor::Struct),
            (distance.clone(), distance, old.clone()).prop_map(|(lb, extent, old)| Constructor::Resized {
                lb,
                extent,
                old
            }),
            (vec(part, 1..3), order.clone(), old.clone())
                .prop_map(|(dimensions, order, old)| Constructor::Subarray { dimensions, order, old }),
            (vec(dimension, 1..3), 0..9usize, order, old).prop_map(|(dimensions, rank, order, old)| {
                let size = dimensions.iter().map(|dimension| dimension.processes).product();
                Constructor::Darray { size, rank: rank % size, dimensions, order, old }
            }),
        ]
        .prop_map(|constructor| Datatype::new(constructor).unwrap())
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, failure_persistence: None, ..Default::default() })]

    #[test]
    fn bounds_and_element_counts_are_those_of_the_type_map(datatype in datatypes(), cut: prop::sample::Index) {
        let naive = Naive::of(&datatype);
        let bytes = naive.bytes();
        prop_assert_eq!((datatype.size(), datatype.lb(), datatype.extent()), (bytes.len(), naive.lb(), naive.extent()));
        prop_assert_eq!(datatype.true_lb(), bytes.iter().copied().min().unwrap_or(0));
        prop_assert_eq!(datatype.true_lb() + datatype.true_extent(), bytes.iter().max().map_or(0, |last| last + 1));

        let signature: Vec<_> = naive.data().chain(naive.data()).map(|entry| entry.0).collect();
        let mut visited = Vec::new();
        datatype.try_for_each_run::<()>(2, &mut |basic, count| {
            visited.extend(vec![basic; count]);
            Ok(())
        }).unwrap();
        prop_assert_eq!(&visited, &signature);
        let elements = cut.index(signature.len() + 1);
        let size = signature[..elements].iter().map(|basic| basic.size()).sum();
        prop_assert_eq!((datatype.bytes_in(elements), datatype.elements_in(size)), (Some(size), Some(elements)));
        if signature.get(elements).is_some_and(|next| next.size() > 1) {
            prop_assert_eq!(datatype.elements_in(size + 1), None);
        }
    }

    #[test]
    fn any_range_of_the_data_lies_where_the_type_map_says(datatype in datatypes(), count in 0..4usize, ends: [prop::sample::Index; 2]) {
        let naive = Naive::of(&datatype);
        let places = naive.at((0..count as isize).map(|i| i * naive.extent())).bytes();
        let [a, b] = ends.map(|end| end.index(places.len() + 1));
        let ((lowest, layout), mut found) = (datatype.layout(count).unwrap(), Vec::new());
        layout.runs(a.min(b)..a.max(b), |run| found.extend(run.map(|at| at as isize + lowest)));
        prop_assert_eq!(&found[..], &places[a.min(b)..a.max(b)]);
        prop_assert_eq!(lowest + layout.extent() as isize, places.iter().max().map_or(0, |last| last + 1));

        prop_assert_eq!(layout.is_ascending(), places.is_sorted_by(|a, b| a < b));

        let mut starts = Vec::new();
        layout.runs(0..layout.size(), |run| starts.push(run.start));
        prop_assert_eq!((layout.is_sorted(), layout.run_count()), (starts.is_sorted(), starts.len().max(1)));

        // Where entries overlap, the last one that is stored stays.
        let data: Vec<u8> = (0..places.len()).map(|i| i as u8).collect();
        let memory: std::collections::HashMap<_, _> = places.iter().zip(&data).collect();
        let [first, second] = [(); 2].map(|()| Buffer::scratch(count, &datatype).unwrap());
        first.unpack(&data);
        first.copy_to(&second).unwrap();
        prop_assert_eq!(second.pack(), places.iter().map(|place| *memory[place]).collect::<Vec<_>>());
    }
}

fn vector(count: usize, stride: isize, old: Datatype) -> Result<Datatype> {
    Datatype::new(Constructor::Vector { count, length: 1, stride, in_bytes: false, old })
}

#[test]
fn a_huge_type_is_not_expanded_and_a_larger_one_is_refused() {
    let huge = vector(1 << 28, -2, vector(1 << 28, 2, Predefined::Int.into()).unwrap()).unwrap().committed();
    assert_eq!((huge.size(), huge.base()), (1 << 58, Some(Predefined::Int)));
    assert_eq!(huge.elements_in((1 << 58) - 4), Some((1 << 56) - 1));
    assert_eq!(huge.layout(1 << 6).unwrap_err().class(), Class::Count);
    assert_eq!(vector(8, 4, huge).unwrap_err().class(), Class::Count);
}

#[test]
fn the_deepest_type_fits_the_usual_stack() {
    let walk = || {
        let deeper = |old: &Datatype| {
            Datatype::new(Constructor::Struct(vec![(1, 2, old.clone()), (1, 0, Datatype::BYTE)])).ok()
        };
        let deepest =
            std::iter::successors(Some(Predefined::Char.into()), deeper).last().unwrap().committed();
        assert_eq!(external32::encode(&Buffer::scratch(1, &deepest).unwrap()).unwrap().len(), 1025);
        assert_eq!((external32::size(&deepest, 1).unwrap(), deepest.elements_in(1)), (1025, Some(1)));
    };
    std::thread::Builder::new().stack_size(8 << 20).spawn(walk).unwrap().join().unwrap();
}

#[test]
fn parts_that_touch_are_one_run() {
    let whole = Constructor::Subarray {
        dimensions: vec![[4, 4, 0], [5, 5, 0]],
        order: Order::C,
        old: Predefined::TwoInt.into(),
    };
    assert!(Datatype::new(whole).unwrap().is_contiguous());
    assert!(!vector(2, -1, Datatype::BYTE).unwrap().is_contiguous());
}

#[test]
fn a_fortran_kind_is_the_least_that_is_enough() {
    let real = |precision, range| {
        Datatype::of_fortran_kind(FortranKind::Real { precision, range }).map(|real| real.size()).ok()
    };
    assert_eq!([real(Some(6), None), real(Some(6), Some(38)), real(Some(16), None)], [4, 8, 16].map(Some));
    assert_eq!([real(None, None), real(Some(34), None)], [None; 2]);
}
