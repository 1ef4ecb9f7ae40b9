"""Where the programs and the corpus of real MXNet files are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

BUILD = ROOT / os.environ.get("PREDICTD_BUILD_DIR", "build")
# What ./dev has installed or fetched, which every build shares.
INSTALLED = ROOT / "build"
PREDICTD = BUILD / "bin" / "predictd"
PREDICTCTL = BUILD / "bin" / "predictctl"

# The environment in which they find two simulated GPUs: see tests/support/simulated_module.cc.
SIMULATED_GPUS = {"LD_LIBRARY_PATH": str(BUILD / "tests" / "simulated")}

CORPUS = Path(os.environ.get("PREDICTD_TEST_DATA", ROOT.parent / "shared" / "data")) / "mxnet"
