"""Seeded resets of ale-py's environments without reloading the ROM.

ALE seeds its generator of sticky actions only while it loads a ROM, which takes longer than a
short episode. The emulator's state after loading depends on the seed through that generator alone,
so a saved state with another generator is equivalent. This relies on ALE's serialization format.
"""

import struct
import sys
from typing import Any

import numpy as np

_LENGTH = struct.Struct("<i")  # precedes each string of a serialized state
_BODY_OFFSET, _TRAILER_SIZE = 24, 8  # the emulator's state is one string between other counters


def avoid_rom_reloads(env: Any, is_unused: bool) -> None:
    """Replace `load_game` of an unwrapped `AtariEnv`. Any other `env` is left unchanged.

    With `is_unused`, the emulator is still in the state in which its constructor loaded the ROM.
    """
    ale_py = sys.modules.get("ale_py")
    if ale_py is None or type(env) is not getattr(ale_py, "AtariEnv", None):
        return
    ale, load_rom = env.ale, env.load_game
    parts = _split_at_generator(ale) if is_unused else None

    def load_game() -> None:
        nonlocal parts
        if parts is None:
            load_rom()
            parts = _split_at_generator(ale)
        else:
            header, before, after, trailer = parts
            body = _serialize_string(before + _serialize_generator(ale) + after)
            ale.restoreState(ale_py.ALEState(header + body + trailer))

    env.load_game = load_game


def _split_at_generator(ale: Any) -> tuple[bytes, bytes, bytes, bytes] | None:
    """Return the parts of a newly loaded state around its generator, or None for another format."""
    state = ale.cloneState(include_rng=True).serialize()
    header, trailer = state[:_BODY_OFFSET], state[-_TRAILER_SIZE:]
    body = state[_BODY_OFFSET + _LENGTH.size : -_TRAILER_SIZE]
    before, generator, after = body.rpartition(_serialize_generator(ale))
    if generator and header + _serialize_string(body) + trailer == state:
        return header, before, after, trailer
    return None


def _serialize_generator(ale: Any) -> bytes:
    """Return C++'s text for a `std::mt19937` that was just seeded with ALE's `random_seed`."""
    state: Any = np.random.RandomState(ale.getInt("random_seed") % 2**32).get_state()
    _, words, position, *_ = state
    return _serialize_string(" ".join(map(str, [*words.tolist(), position])).encode())


def _serialize_string(text: bytes) -> bytes:
    return _LENGTH.pack(len(text)) + text
