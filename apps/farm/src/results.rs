//! Farms that keep each task's result, and whose tasks may add tasks.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tierlink::Comm;

use crate::{Farm, FarmError, Goal, Merge, Task};

/// Any type that can be sent and saved.
pub trait Value: Clone + Serialize + DeserializeOwned + Send + 'static {}

impl<T: Clone + Serialize + DeserializeOwned + Send + 'static> Value for T {}

/// Every task's result, the same on every surviving rank.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Collected<R> {
    /// In the order of the tasks.
    pub results: Vec<R>,
    /// False if there is a checkpoint, and not all of it could be written.
    pub is_saved: bool,
    /// The ranks that are left, in their old order. Its rank 0 should write the results.
    pub survivors: Comm,
}

/// A task of [`Farm::expand`], with what it gave.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Finished<I, R> {
    /// What it was to do.
    pub input: I,
    /// The place among all results of the task that added it.
    pub parent: Option<usize>,
    /// What it returned.
    pub result: R,
}

/// A tally that keeps its terms apart.
#[derive(Clone, Serialize, Deserialize)]
struct ByTask<R>(BTreeMap<usize, R>);

impl<R: Clone> Merge for ByTask<R> {
    fn merge(&mut self, other: &Self) {
        self.0.extend(other.0.iter().map(|(&index, result)| (index, result.clone())));
    }
}

impl Farm<'_> {
    /// As [`Farm::run`], for tasks whose results are wanted one by one. The goal must be a [`Goal::Count`].
    ///
    /// # Errors
    /// See [`FarmError`].
    pub fn collect<R: Value>(
        self,
        world: &Comm,
        mut work: impl FnMut(&Task) -> tierlink::Result<R>,
    ) -> Result<Collected<R>, FarmError> {
        self.count()?;
        let outcome = self.run(world, |task| Ok((0.0, ByTask([(task.index(), work(task)?)].into()))))?;
        let results = outcome.tally.0.into_values().collect();
        Ok(Collected { results, is_saved: outcome.is_saved, survivors: outcome.survivors })
    }

    /// Runs a task for each of `inputs`, then one for each input that those have pushed to their last argument, and
    /// so on until none is left. `inputs` must be the same on all ranks.
    ///
    /// The tasks of one generation all finish before the next begins, and [`Task::index`] counts within it. So the
    /// results come generation by generation, in an order that does not depend on the ranks. The goal's
    /// [count](Goal::Count) is the most tasks that there may be in all. A checkpoint has the file `path.n` for the nth
    /// generation.
    ///
    /// ```
    /// use tierlink_farm::{Farm, Goal};
    ///
    /// tierlink::run(|world| {
    ///     // Halves each interval until it is short enough to integrate x^2 over it.
    ///     let farm = Farm::new(Goal::Count(1000));
    ///     let all = farm.expand(world, vec![(0.0, 1.0)], |_, &(a, b): &(f64, f64), more| {
    ///         let middle = (a + b) / 2.0;
    ///         if b - a > 0.1 {
    ///             more.extend([(a, middle), (middle, b)]);
    ///             return Ok(0.0);
    ///         }
    ///         Ok((b - a) * middle * middle)
    ///     })?;
    ///     let integral: f64 = all.results.iter().map(|task| task.result).sum();
    ///     assert!((integral - 1.0 / 3.0).abs() < 1e-3);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), tierlink::Error>(())
    /// ```
    ///
    /// # Errors
    /// See [`FarmError`]. The index in [`FarmError::Task`] counts the tasks of all generations.
    pub fn expand<I: Value, R: Value>(
        mut self,
        world: &Comm,
        inputs: Vec<I>,
        mut work: impl FnMut(&Task, &I, &mut Vec<I>) -> tierlink::Result<R>,
    ) -> Result<Collected<Finished<I, R>>, FarmError> {
        let limit = self.count()?;
        let mut all = Collected { results: Vec::new(), is_saved: true, survivors: world.clone() };
        let mut waiting: Vec<(Option<usize>, I)> = inputs.into_iter().map(|input| (None, input)).collect();
        let mut generation = 0;
        while !waiting.is_empty() {
            generation += 1;
            let earlier = all.results.len();
            if earlier + waiting.len() > limit {
                return Err(FarmError::TooManyTasks { limit });
            }
            let farm = Farm {
                goal: Goal::Count(waiting.len()),
                checkpoint: self
                    .checkpoint
                    .as_ref()
                    .map(|checkpoint| checkpoint.of_generation(generation, &waiting)),
                interrupt: Arc::clone(&self.interrupt),
                observer: Box::new(|event| (self.observer)(event)),
                ..self
            };
            let collected = farm.collect(&all.survivors, |task| {
                let mut more = Vec::new();
                let result = work(task, &waiting[task.index()].1, &mut more)?;
                Ok((result, more))
            });
            let collected = collected.map_err(|error| match error {
                FarmError::Task { index, retries } => FarmError::Task { index: earlier + index, retries },
                other => other,
            })?;
            all.is_saved &= collected.is_saved;
            all.survivors = collected.survivors;
            for ((parent, input), (result, more)) in
                std::mem::take(&mut waiting).into_iter().zip(collected.results)
            {
                waiting.extend(more.into_iter().map(|input| (Some(all.results.len()), input)));
                all.results.push(Finished { input, parent, result });
            }
        }
        Ok(all)
    }

    fn count(&self) -> Result<usize, FarmError> {
        match self.goal {
            Goal::Count(count) => self.check().map(|()| count),
            _ => Err(FarmError::Setting("tasks that have no scores need a count for their goal".to_owned())),
        }
    }
}
