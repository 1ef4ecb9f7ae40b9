"""Builds by other means than the presets, and the package's rules. Little is compiled here."""

import json
import shlex
import shutil

from harness import ROOT
from harness.tools import output_of


def configure(source, build):
    """Gives each source file's compile command, by its path."""
    flags = ["-G", "Ninja", "-DPREDICTD_CUDA=OFF", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    output_of("cmake", "-S", source, "-B", build, *flags, "-DCMAKE_BUILD_TYPE=")
    entries = json.loads((build / "compile_commands.json").read_text())
    return {entry["file"]: shlex.split(entry["command"]) for entry in entries}


def test_a_windows_checkout_changes_no_byte(tmp_path):
    contents = {"install.sh": b"set -e\n", "config.pbtxt": b"a\r\n", "model.onnx": b"\n\r\n"}
    git = ["git", "-C", tmp_path, "-c", "core.autocrlf=true"]
    shutil.copy(ROOT / ".gitattributes", tmp_path)
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    output_of(*git, "init")
    output_of(*git, "add", ".")
    output_of(*git, "checkout-index", "--all", "--prefix=copy/")
    assert {name: (tmp_path / "copy" / name).read_bytes() for name in contents} == contents


def test_plain_cmake_optimises(tmp_path):
    assert "-O3" in configure(ROOT, tmp_path)[f"{ROOT}/api/predictd/engine.cc"]


def test_an_embedding_project_and_this_one_keep_their_own_headers_and_flags(tmp_path):
    for header in ["client/client.h", "core/tensor/tensor.h"]:
        (tmp_path / header).parent.mkdir(parents=True)
        (tmp_path / header).write_text("#error This is the user's own header.\n")
    example = ROOT / "examples/embed/classify.cc"
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(app CXX)
        include_directories(.)
        include(FetchContent)
        FetchContent_Declare(predictd SOURCE_DIR "{ROOT}")
        FetchContent_MakeAvailable(predictd)
        add_executable(app "{example}")
        target_link_libraries(app PRIVATE predictd::engine predictd::client)
    """)
    commands = configure(tmp_path, tmp_path / "build")
    theirs, ours = commands[str(example)], commands[f"{ROOT}/client/client.cc"]
    output_of(*theirs, "-fsyntax-only", cwd=tmp_path / "build")
    assert not [flag for flag in theirs if flag.startswith("-O") or flag == f"-I{ROOT}"]
    assert "-O2" in ours
    assert next(flag for flag in ours if flag.startswith("-I")) == f"-I{ROOT}"


def test_the_deb_does_not_depend_on_what_only_the_cuda_module_loads(tmp_path):
    """libpng stands in for NVIDIA's libraries, where a package owns them."""
    (tmp_path / "main.c").write_text("int main(void) { return 0; }\n")
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(small C)
        add_link_options(LINKER:--no-as-needed)
        add_executable(predictd main.c)
        add_library(predictd_cuda MODULE main.c)
        target_link_libraries(predictd jpeg)
        target_link_libraries(predictd_cuda jpeg png)
        install(TARGETS predictd predictd_cuda DESTINATION lib COMPONENT programs)
        set(CPACK_PACKAGE_CONTACT nobody)
        set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
        set(CPACK_DEB_COMPONENT_INSTALL ON)
        set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
        set(CPACK_PRE_BUILD_SCRIPTS "{ROOT}/cmake/optional_cuda.cmake")
        include(CPack)
    """)
    output_of("cmake", "-S", tmp_path, "-B", tmp_path, "-G", "Ninja")
    output_of("cmake", "--build", tmp_path)
    output_of("cpack", "-G", "DEB", cwd=tmp_path)
    (package,) = tmp_path.glob("*.deb")
    depends = output_of("dpkg-deb", "--field", package, "Depends")
    assert "libjpeg" in depends
    assert "libpng" not in depends
    assert "shlibs" not in output_of("dpkg-deb", "--contents", package)
