#!/bin/bash
# Strong scaling: the same search on all of the job's ranks, then on half, and so on down to one.
#   sbatch jobs/scaling.sh --env Humanoid-v5 --population 4096 --generations 5 --out runs/scaling
#
# SITE: the largest rank count, and twice the duration of the run on one rank.
#SBATCH --ntasks=256
#SBATCH --time=01:00:00
#
#SBATCH --job-name=mpi-es-scaling
#SBATCH --no-requeue

set -e
# sbatch runs a copy of this script, so ask SLURM where the original is.
jobs=$(scontrol show job "$SLURM_JOB_ID" | sed -n 's|^ *Command=\(.*\)/[^/]*\.sh.*|\1|p' | head -n 1)
source "$jobs/common.sh"
(($#)) || set -- --env Humanoid-v5 --population 4096 --generations 5
output_directory=$(get_run_directory "runs/scaling-$SLURM_JOB_ID" "$@")
ranks_per_node=$(((SLURM_NTASKS + SLURM_JOB_NUM_NODES - 1) / SLURM_JOB_NUM_NODES))

runs=()
for ((ranks = SLURM_NTASKS; ranks > 0; ranks /= 2)); do
    runs+=("$output_directory/ranks-$ranks")
    srun --kill-on-bad-exit=1 --ntasks="$ranks" --nodes=$(((ranks + ranks_per_node - 1) / ranks_per_node)) \
        python -m mpi_es "$@" --out "${runs[-1]}" --quiet
    # An unset population depends on the rank count, so repeat the settings of the first run.
    if ((ranks == SLURM_NTASKS)); then
        python -m mpi_es config "${runs[0]}" >"$output_directory/config.toml"
        set -- --config "$output_directory/config.toml"
    fi
done
python "$jobs/runs.py" print_scaling_table "${runs[@]}"
