//! One rank's block of the field, with a layer of ghost cells around it.

/// A face of a block that may touch another block. The third axis is not divided among ranks.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub axis: usize,
    pub is_upper: bool,
}

impl Side {
    pub(super) const ALL: [Self; 4] = [
        Self { axis: 0, is_upper: false },
        Self { axis: 0, is_upper: true },
        Self { axis: 1, is_upper: false },
        Self { axis: 1, is_upper: true },
    ];
}

/// A line of cells along the third axis, by its place on the other two. The block's own count from 1.
pub(super) type Column = [usize; 2];

pub(super) struct Field {
    shape: [usize; 3],
    cells: Vec<f64>,
}

impl Field {
    pub(super) fn zeros(shape: [usize; 3]) -> Self {
        Self { shape, cells: vec![0.0; shape.iter().map(|length| length + 2).product()] }
    }

    pub(super) fn columns(&self) -> impl Iterator<Item = Column> + use<> {
        let [nx, ny, _] = self.shape;
        (1..=nx).flat_map(move |x| (1..=ny).map(move |y| [x, y]))
    }

    /// Whether the column needs ghost cells to be updated.
    pub(super) fn is_on_rim(&self, column: Column) -> bool {
        (0..2).any(|axis| column[axis] == 1 || column[axis] == self.shape[axis])
    }

    pub(super) fn column(&self, column: Column) -> &[f64] {
        &self.cells[self.start(column)..][..self.shape[2]]
    }

    pub(super) fn column_mut(&mut self, column: Column) -> &mut [f64] {
        let start = self.start(column);
        &mut self.cells[start..][..self.shape[2]]
    }

    /// Replaces `face` with the block's outermost cells on `side`.
    pub(super) fn read_face(&self, side: Side, face: &mut Vec<f64>) {
        face.clear();
        self.plane(side, 1).for_each(|column| face.extend_from_slice(self.column(column)));
    }

    pub(super) fn write_ghosts(&mut self, side: Side, face: &[f64]) {
        for (column, cells) in self.plane(side, 0).zip(face.chunks(self.shape[2])) {
            self.column_mut(column).copy_from_slice(cells);
        }
    }

    /// Sets a column to a quarter of its old value plus an eighth of each of its six neighbours.
    pub(super) fn relax(&mut self, old: &Self, [x, y]: Column) {
        let [west, east, south, north] =
            [[x - 1, y], [x + 1, y], [x, y - 1], [x, y + 1]].map(|it| old.column(it));
        let line = &old.cells[old.start([x, y]) - 1..][..old.shape[2] + 2];
        for (z, (cell, [below, centre, above])) in
            self.column_mut([x, y]).iter_mut().zip(line.array_windows()).enumerate()
        {
            *cell = 0.25 * centre + 0.125 * (west[z] + east[z] + south[z] + north[z] + below + above);
        }
    }

    /// The columns that lie `depth` in from the ghost layer on `side`.
    fn plane(&self, side: Side, depth: usize) -> impl Iterator<Item = Column> + use<> {
        let fixed = if side.is_upper { self.shape[side.axis] + 1 - depth } else { depth };
        (1..=self.shape[1 - side.axis])
            .map(move |along| if side.axis == 0 { [fixed, along] } else { [along, fixed] })
    }

    fn start(&self, [x, y]: Column) -> usize {
        (x * (self.shape[1] + 2) + y) * (self.shape[2] + 2) + 1
    }
}
