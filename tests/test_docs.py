"""The manual's commands and snippets, run at a small size, and its links."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import mpi_es

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]

# The last flag wins, so these shrink any command. tests/slurm covers sbatch and srun.
SHRINKING_PRELUDE = """
set -e
source() { :; }
srun() { shift 3; "$@"; }
mpirun() { shift 2; "$@"; }
python() {
    case "$2 $3" in
        "mpi_es resume") small=(--generations 3);;
        "mpi_es eval") small=(--episodes 2);;
        "mpi_es video") small=(--seconds 0.2 --size 64);;
        "mpi_es --"* | "mpi_es sweep")
            small=(--generations 1 --population 10 --eval-episodes 1 --final-episodes 1);;
        "mpi_es "*) small=();;
        *) return;;  # examples and benchmarks have their own tests
    esac
    "$INTERPRETER" "$@" "${small[@]}"
}
"""


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def run_commands(page, directory):
    blocks = [block for block in find_code_blocks(page, "sh") if "python -m mpi_es" in block]
    assert blocks
    script = SHRINKING_PRELUDE + "\n".join(block for block in blocks if "pip install" not in block)
    env = os.environ | {"INTERPRETER": sys.executable}
    done = subprocess.run(
        ["bash", "-c", script], cwd=directory, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_snippets(page, directory):
    code = "\n".join(find_code_blocks(page, "python"))
    return subprocess.check_output([sys.executable, "-c", code], cwd=directory, text=True)


def get_anchors(page):
    """Return the anchors that GitHub derives from the headings."""
    text = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.slow
def test_the_readmes_sweep_becomes_a_table_a_figure_a_video_and_an_onnx_file(tmp_path):
    output = run_commands(ROOT / "README.md", tmp_path)
    assert len(re.findall(r"^algo=(pgpe|cmaes),seed=\d .*finished", output, re.MULTILINE)) == 6
    for name in ("curves.png", "cheetah.gif", "policy.onnx"):
        assert (tmp_path / name).stat().st_size > 500


def test_the_readmes_policy_earns_the_target_in_plain_gymnasium(program, tmp_path):
    assert "reached the target" in program(ranks=2).stdout
    assert float(run_snippets(ROOT / "README.md", tmp_path).split()[-1]) > 0.95 * 3120


def test_getting_started_trains_sweeps_and_uses_a_policy_for_its_own_task(tmp_path):
    page = ROOT / "docs" / "getting-started.md"
    (tmp_path / "reach_goal.py").write_text(find_code_blocks(page, "python")[0])
    output = run_commands(page, tmp_path)
    assert len(re.findall(r"^algo=(auto|cmaes),seed=\d .*finished", output, re.MULTILINE)) == 6
    assert (tmp_path / "policy.onnx").stat().st_size > 500
    run_snippets(page, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["settings", "training", "clusters", "tetris", "analysis", "extending", "sweeps"]
)
def test_a_pages_commands_run(name, tmp_path):
    for run_name in ("ant", "first"):  # the runs that the pages assume
        mpi_es.train(env="CartPole-v1", generations=2, out=tmp_path / "runs" / run_name)
    output = run_commands(ROOT / "docs" / f"{name}.md", tmp_path)
    assert ("search on approximate physics" in output) == (name == "settings")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["auto", "metrics", "objectives", "own-tasks", "robots"])
def test_commands_of_example_pages_run(name, tmp_path):
    assert "results in" in run_commands(ROOT / "docs" / f"{name}.md", tmp_path)


@pytest.mark.slow
def test_the_page_on_large_policies_runs(tmp_path):
    page = ROOT / "docs" / "large-policies.md"
    assert "cnn 512" in run_commands(page, tmp_path)
    run_snippets(page, tmp_path)


@pytest.mark.slow
def test_the_snippets_on_extending_run(tmp_path):
    assert run_snippets(ROOT / "docs" / "extending.md", tmp_path).count("results in") == 4


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    text = page.read_text(encoding="utf-8")
    for link in re.findall(r'(?:\]\(|src=")(?!http)([^\s)"]+)[)"]', text):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in get_anchors(target), link


def test_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    listed_paths = set(re.findall(r"^\|.*\]\((.*?)\)", readme, re.MULTILINE))
    assert listed_paths == {page.relative_to(ROOT).as_posix() for page in PAGES[1:]}
