#!/bin/bash
# Train until done, over as many allocations as it takes. The arguments are the program's own:
#   sbatch jobs/train.sh --env Ant-v5 --out runs/ant
#   sbatch jobs/train.sh resume runs/ant --generations 5000
#
# SITE: the size and length of one allocation. Add --partition and --account if you need them.
#SBATCH --ntasks=256
#SBATCH --time=04:00:00
#
#SBATCH --job-name=mpi-es
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# sbatch runs a copy of this script, so ask SLURM where the original is.
jobs=$(scontrol show job "$SLURM_JOB_ID" | sed -n 's|^ *Command=\(.*\)/[^/]*\.sh.*|\1|p' | head -n 1)
source "$jobs/requeue.sh" || exit
train_until_done "$@"
