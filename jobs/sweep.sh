#!/bin/bash
# Train a grid of runs until done, over as many allocations as it takes. The arguments are `sweep`'s:
#   sbatch jobs/sweep.sh --env Ant-v5 --grid algo=ars,pgpe seed=0..9 --out runs/ant
#
# SITE: the size and length of one allocation. Add --partition and --account if you need them.
#SBATCH --ntasks=256
#SBATCH --time=04:00:00
#
#SBATCH --job-name=mpi-es-sweep
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# sbatch runs a copy of this script, so ask SLURM where the original is.
jobs=$(scontrol show job "$SLURM_JOB_ID" | sed -n 's|^ *Command=\(.*\)/[^/]*\.sh.*|\1|p' | head -n 1)
source "$jobs/requeue.sh" || exit
train_until_done sweep "$@"
