"""What differs when the programs under test are built with AddressSanitizer."""

import pytest

from harness.paths import BUILD

_CACHE = BUILD / "CMakeCache.txt"
IS_SANITIZED = _CACHE.is_file() and "PREDICTD_SANITIZE:STRING=address" in _CACHE.read_text()

# Links a C program that uses our libraries.
LINKER = ["clang++-22", "-fsanitize=address,undefined"] if IS_SANITIZED else ["cc"]

measures_memory = pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer holds on to freed memory")
loads_our_libraries = pytest.mark.skipif(
    IS_SANITIZED, reason="a program without the sanitizer cannot load its libraries"
)
