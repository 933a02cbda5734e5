#!/bin/bash
# Train every setting with every seed, each until done. The arguments are the flags that they share:
#   sbatch jobs/array.sh --env Ant-v5 --out runs/sweep
# Task i takes setting i mod N and seed i div N, so --array=0-14 is five seeds of three settings.
#
# SITE: the size and length of each task's allocation. Add --partition and --account if needed.
#SBATCH --ntasks=64
#SBATCH --time=04:00:00
#
#SBATCH --array=0-14
#SBATCH --job-name=mpi-es-array
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# A directory name, then its flags, quoted as in a shell.
settings=(
    "ars --algo ars"
    "pgpe --algo pgpe"
    "sep-cmaes --algo sep-cmaes"
)

# sbatch runs a copy of this script, so ask SLURM where the original is.
jobs=$(scontrol show job "$SLURM_JOB_ID" | sed -n 's|^ *Command=\(.*\)/[^/]*\.sh.*|\1|p' | head -n 1)
source "$jobs/requeue.sh" || exit
seed=$((SLURM_ARRAY_TASK_ID / ${#settings[@]}))
eval "setting=(${settings[SLURM_ARRAY_TASK_ID % ${#settings[@]}]})"
sweep_directory=$(get_run_directory "runs/array-$SLURM_ARRAY_JOB_ID" "$@") || exit
train_until_done "$@" "${setting[@]:1}" --seed "$seed" --out "$sweep_directory/${setting[0]}-seed$seed"
