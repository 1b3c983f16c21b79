//! The collision operator and the slabs, looked at from the inside. Flow rates are tested in tests/all.

use super::slab::Slab;
use super::*;
use crate::case::{Case, Settings};

fn case(settings: &str) -> Case {
    Settings::parse(settings).unwrap().cases().unwrap().remove(0)
}

#[test]
fn molecules_of_one_speed_relax_to_the_maxwellian() {
    for omega in [0.5, 0.81, 1.0] {
        let mut slab = Slab::new(
            &case(&format!(
                "closed = true\naccommodation = 0\nwidth = 2\nlength = 1\ncells = '8x8'\nper_cell = 300\n\
                 dt = 0.2\nomega = {omega}"
            )),
            0,
            0,
        )
        .unwrap();
        for index in 0..slab.particles.len() {
            let particle = slab.particles.get(index);
            let scale = (1.5 / particle.speed_squared()).sqrt() as f32;
            slab.particles
                .set(index, Particle { velocity: particle.velocity.map(|c| c * scale), ..particle });
        }
        for _ in 0..50 {
            slab.fly(|_| panic!("there is no other slab"));
            slab.collide();
        }
        let mut speeds: Vec<f64> = slab.particles.iter().map(|p| p.speed_squared().sqrt()).collect();
        speeds.sort_by(f64::total_cmp);
        let count = speeds.len() as f64;
        let below = |c: f64| libm::erf(c) - MEAN_SPEED * c * (-c * c).exp();
        let distance = speeds.iter().enumerate().map(|(i, &c)| (below(c) - i as f64 / count).abs());
        // Kolmogorov and Smirnov's test, at the 0.1% level.
        assert!(distance.fold(0.0, f64::max) * count.sqrt() < 1.95, "omega {omega}");
    }
}

#[test]
fn the_tally_does_not_depend_on_how_slabs_are_spread_over_ranks() {
    // The long step takes particles across several slabs at once.
    let case = case("length = 2\ncells = '11x3'\nper_cell = 10\ndt = 0.7\nparts = 5");
    let run = |ranks: usize| {
        let mut domains: Vec<_> =
            (0..ranks).map(|rank| Domain::new(&case, 3, rank, ranks).unwrap()).collect();
        domains.iter_mut().for_each(Domain::begin_sampling);
        for _ in 0..40 {
            let sent: Vec<_> = domains.iter_mut().map(|domain| domain.fly().to_vec()).collect();
            for (rank, domain) in domains.iter_mut().enumerate() {
                domain.settle(&sent.iter().map(|from| from[rank].clone()).collect::<Vec<_>>());
                domain.sample();
            }
        }
        let mut tally = Tally::default();
        domains.into_iter().for_each(|domain| tally.append(domain.finish()));
        tally
    };
    let alone = run(1);
    assert!(alone.counts.collisions > 0 && alone.cells.len() == 33);
    for ranks in 2..=5 {
        assert_eq!(run(ranks), alone, "{ranks} ranks");
    }
}

#[test]
fn any_number_of_cells_collides_at_the_theoretical_rate() {
    for cells in ["1x1", "255x1", "256x1", "257x1", "40x20"] {
        let per_cell = if cells == "1x1" { 5000 } else { 20 };
        let case = case(&format!(
            "closed = true\naccommodation = 0\ncells = '{cells}'\nper_cell = {per_cell}\ndt = 0.4"
        ));
        let mut domain = Domain::new(&case, 0, 0, 1).unwrap();
        (0..30).for_each(|_| domain.step_alone());
        let ratio = domain.finish().counts.collisions_per_particle_step() / case.collisions_per_step();
        assert!((ratio - 1.0).abs() < 0.03, "{cells}: {ratio}");
    }
}
