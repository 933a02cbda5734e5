import argparse
from typing import Any

from mpi_es.planning import resolver
from mpi_es.planning.preset_files import list_presets


def add_command(commands: Any) -> None:
    commands.add_parser("presets", description="list the presets")


def run_command(options: argparse.Namespace) -> None:
    print(f"{'preset':<28}{'algo':<11}{'target':>8}  search heuristics")
    for name in list_presets():
        config = resolver.resolve_settings({"preset": name})
        heuristics = {
            "approximate physics": config.cheap_substeps,
            "physics refinement": config.refine_after,
            "horizon curriculum": config.horizon,
            "reduced survival bonus": config.keep_bonus < 1,
            "per-step penalty": config.toll,
            "smoothing": config.smoothing,
            "restarts": config.restart_after,
        }
        target = "-" if config.target is None else f"{config.target:g}"
        enabled = ", ".join(label for label, is_enabled in heuristics.items() if is_enabled)
        print(f"{name:<28}{config.algo:<11}{target:>8}  {enabled}".rstrip())
