//! Collectives. Each function here describes one, and the generator exports its three [`forms`].

mod blocks;
pub(crate) mod forms;
pub(crate) mod movement;
pub(crate) mod neighbour;
pub(crate) mod reduction;

/// The result of a function that stands for `MPI_X`, `MPI_Ix` and `MPI_X_init`. Its last parameter is the communicator.
pub(crate) type Described<C> = crate::error::Result<C>;
