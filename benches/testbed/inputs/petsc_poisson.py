"""Solves a 2-D Poisson problem with PETSc, using the options on the command line, and checks the solution."""
import sys

import petsc4py

petsc4py.init(sys.argv)
from petsc4py import PETSc  # PETSc reads its options on import.

SIDE = 60
matrix = PETSc.Mat().createAIJ([SIDE * SIDE] * 2, nnz=(5, 5))
for row in range(*matrix.getOwnershipRange()):
    matrix[row, row] = 4
    for step, is_inside in ((-1, row % SIDE > 0), (1, row % SIDE < SIDE - 1), (-SIDE, row >= SIDE), (SIDE, row < SIDE * (SIDE - 1))):
        if is_inside:
            matrix[row, row + step] = -1
matrix.assemble()
expected, right_side = matrix.createVecs()
expected.setRandom()
matrix.mult(expected, right_side)
solver, found = PETSc.KSP().create(), expected.duplicate()
solver.setOperators(matrix)
solver.setTolerances(rtol=1e-12)
solver.setFromOptions()
solver.solve(right_side, found)
assert (found - expected).norm() < 1e-6
PETSc.Sys.Print(f"right on {PETSc.COMM_WORLD.size} ranks")
