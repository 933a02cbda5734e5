# Sourced by every job script. $jobs is this directory.

source "$jobs/site.sh"

# get_run_directory DEFAULT ARGUMENT...: the run that the program's arguments name, or DEFAULT.
get_run_directory() {
    python "$jobs/runs.py" print_run_directory "$@"
}
