# Run the program, forward SLURM's time-limit signal, and requeue. $jobs is this directory.

got_usr1='' got_term=''
trap 'got_usr1=1' USR1
trap 'got_term=1' TERM  # from scancel; SLURM signals the ranks itself
source "$jobs/common.sh"

# One task of an array has the job id of the whole array, so a task needs the ID_INDEX form.
job_id=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
job_id=${job_id:-$SLURM_JOB_ID}

train_until_done() {
    local directory owner_id start_generation generation reason exit_code
    directory=$(get_run_directory "runs/job-$job_id" "$@") || return
    read -r owner_id start_generation reason < <(get_run_state "$1" "$directory")
    # Only this job's own run is resumed implicitly. The program rejects any other in --out.
    if [[ $1 != resume && $1 != sweep && $owner_id == "$job_id" && ${SLURM_RESTART_COUNT:-0} -gt 0 ]]; then
        set -- resume "$directory"
    elif [[ $1 != resume ]]; then
        set -- "$@" --out "$directory"
    fi

    [[ ! $got_usr1$got_term ]] && run_program "$@"
    exit_code=$?
    read -r owner_id generation reason < <(get_run_state "$1" "$directory")
    if [[ $exit_code != 0 || $reason == SIG* ]] && is_preempted; then
        requeue_job "$generation"
    elif [[ $got_term ]]; then
        return 143
    # A requeue needs progress in this launch, so that a permanent fault cannot repeat forever.
    elif [[ ($reason == SIGUSR1 || $reason == stall:*) && $owner_id == "$job_id" ]] &&
        ((generation > start_generation)); then
        requeue_job "$generation"
    elif [[ $reason == stall:* && $exit_code != 0 ]]; then
        echo "job $job_id completed no generation in this launch, so it is not requeued." >&2
        return "$exit_code"
    elif [[ $got_usr1 || $reason == SIGUSR1 ]] && ((generation == start_generation)); then
        echo "job $job_id completed no generation in this launch, so it is not requeued." \
            "If it ran out of time, submit it with a longer --time." >&2
        return 1
    else
        return "$exit_code"
    fi
}

# get_run_state COMMAND DIRECTORY. Any job may continue a sweep, which checks its runs' settings.
get_run_state() {
    if [[ $1 == sweep ]]; then
        echo "$job_id" "$(python "$jobs/runs.py" print_sweep_state "$2")"
    else
        python "$jobs/runs.py" print_run_state "$2"
    fi
}

# During a pre-emption's GraceTime, the ranks get SIGTERM and this script may not. If it then
# exited, SLURM would record the job as completed. After scancel, the job is no longer RUNNING.
is_preempted() {
    local description
    description=$(scontrol show job "$job_id")
    [[ $description == *JobState=RUNNING* && $description == *PreemptTime=[0-9]* ]]
}

requeue_job() {
    echo "requeueing job $job_id at generation $1"
    scontrol requeue "$job_id"
}

# The shell runs traps only between commands or in `wait`, so srun runs in the background.
run_program() {
    srun --kill-on-bad-exit=1 python -m mpi_es "$@" &
    local srun_pid=$! last_signal_time=-10
    while kill -0 "$srun_pid" 2>/dev/null; do
        # Repeated, because srun drops a signal that arrives before its tasks have started.
        if [[ $got_usr1 ]] && ((SECONDS - last_signal_time >= 10)); then
            kill -USR1 "$srun_pid"
            last_signal_time=$SECONDS
        fi
        sleep 1 &
        wait $!
    done
    wait "$srun_pid"
}
