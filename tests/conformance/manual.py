"""Writes the refused operators in docs/compatibility.md, from MXNet's registry.

`./dev operators` runs it.
"""

import ctypes
import subprocess
from collections import defaultdict

from mxnet.base import _LIB, check_call

from harness.paths import BUILD, ROOT

PAGE = ROOT / "docs" / "compatibility.md"
_MARK = "<!-- tests/conformance/manual.py writes the rest of this page. -->\n"


def refusals(names: list[str]) -> dict[str, str]:
    """The kind of refusal that each name gets, or "" if it is supported."""
    command = [str(BUILD / "tests" / "bin" / "list_refusals"), *names]
    return dict(zip(names, subprocess.check_output(command, text=True).splitlines(), strict=True))


def _true_name(alias: bytes) -> str:
    handle, name = ctypes.c_void_p(), ctypes.c_char_p()
    check_call(_LIB.NNGetOpHandle(alias, ctypes.byref(handle)))
    unwanted = [ctypes.byref(ctypes.c_void_p()) for _ in range(7)]
    check_call(_LIB.MXSymbolGetAtomicSymbolInfo(handle, ctypes.byref(name), *unwanted))
    assert name.value is not None
    return name.value.decode()


def registered() -> dict[str, list[str]]:
    """All the names of each of MXNet's forward operators, by the one that it saves."""
    count, pointer = ctypes.c_uint(), ctypes.POINTER(ctypes.c_char_p)()
    check_call(_LIB.MXListAllOpNames(ctypes.byref(count), ctypes.byref(pointer)))
    operators = defaultdict(list)
    for alias in sorted(pointer[: count.value]):
        operators[_true_name(alias)].append(alias.decode())
    return {name: names for name, names in sorted(operators.items()) if "backward" not in name}


def _spell(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _lists() -> str:
    kinds = refusals(list(registered()))
    missing = defaultdict(list)
    for name, kind in kinds.items():
        missing[kind].append(name)
    running = len(missing.pop(""))
    lines = [
        "",
        f"MXNet 1.9.1 registers {len(kinds)} forward operators. predictd runs {running} of them,",
        f"under all their names, and refuses {len(kinds) - running}.",
        "",
        "| Kind | Count | Operators |",
        "|---|---|---|",
        *(
            f"| {kind[0].upper()}{kind[1:]} | {len(names)} | {_spell(names)} |"
            for kind, names in sorted(missing.items(), key=lambda item: item[0].lower())
        ),
    ]
    return "\n".join(lines) + "\n"


def fresh_page() -> str:
    written, mark, _ = PAGE.read_text().partition(_MARK)
    assert mark, f"{PAGE} lacks its mark"
    return written + mark + _lists()


if __name__ == "__main__":
    PAGE.write_text(fresh_page())
