#!/bin/sh
# The ranks of a node share their working directory.
echo "rank $TIERLINK_RANK of the grid $TIERLINK_GRID is in $TIERLINK_SITE, on $(uname -m)" | tee -a census.txt
