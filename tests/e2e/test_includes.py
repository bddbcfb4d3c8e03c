"""A folder includes only from the folders that docs/architecture.md allows it."""

import re
from collections import defaultdict

import pytest

from server import ROOT

MAY_INCLUDE = {
    "base": set(),
    "text": {"base"},
    "image": {"base"},
    "model": {"base", "image"},
    "cache": {"base"},
    "engine": {"base", "text", "cache"},
    "cpu": {"base"},
    "gpu": {"base"},
    "selftest": {"base", "cpu"},
    "workers": {"base"},
    "actors": {"base", "text", "model", "cache", "engine"},
    "http": {"base", "text", "engine", "actors"},
    "client": {"base", "text"},
    "cli": {
        "base",
        "text",
        "model",
        "cache",
        "engine",
        "cpu",
        "selftest",
        "workers",
        "actors",
        "http",
        "client",
    },
}
# These libraries are slow to compile and shape the code around them, so each has one home.
HOME_OF = {
    "caf/": "actors",
    "boost/asio": "http",
    "boost/beast": "http",
    "xgrammar": "text",
    "cuda": "gpu",
    "cublas": "gpu",
}
TYPE = re.compile(r"^(?:struct|class|enum class) (\w+)(?: final)? [:{]", re.MULTILINE)
INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])([^>"]+)', re.MULTILINE)


def is_allowed(folder, opening, header):
    for prefix, home in HOME_OF.items():
        if header.startswith(prefix):
            return folder == home
    first = header.partition("/")[0]
    is_ours = opening == '"' or first in MAY_INCLUDE
    return not is_ours or (first in {folder, *MAY_INCLUDE[folder]} and ".." not in header)


def forbidden(folder, code):
    includes = INCLUDE.findall(code)
    return [header for opening, header in includes if not is_allowed(folder, opening, header)]


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_a_folder_keeps_to_what_it_may_include(folder):
    files = sorted((ROOT / folder).rglob("*.[ch][pu]*"))
    found = {file.name: forbidden(folder, file.read_text()) for file in files}
    assert files and not {name: headers for name, headers in found.items() if headers}


def test_every_library_has_a_rule():
    cmake = (ROOT / "CMakeLists.txt").read_text()
    libraries = re.findall(r"^troupe_library\((\w+)", cmake, re.MULTILINE)
    assert {*libraries, "gpu"} == MAY_INCLUDE.keys()


def test_the_check_finds_each_kind_of_breach():
    allowed = ["<vector>", '"base/ids.hpp"', '"engine/request.hpp"']
    breaches = ['"cpu/a.hpp"', "<http/b.hpp>", '"base/../cpu/c.hpp"', "<caf/all.hpp>"]
    code = "".join(f"#include {header}\n" for header in allowed + breaches)
    assert forbidden("engine", code) == [header[1:-1] for header in breaches]


def test_no_two_headers_define_a_type_of_one_name():
    """The linker would take the functions of one for both, without a word."""
    homes = defaultdict(list)
    for folder in MAY_INCLUDE:
        for file in (ROOT / folder).rglob("*.hpp"):
            code = file.read_text()
            space = tuple(re.findall(r"^namespace (troupe\S*) \{", code, re.MULTILINE))
            for name in set(TYPE.findall(code)):
                homes[space, name].append(file.name)
    assert homes and not {name: files for name, files in homes.items() if len(files) > 1}
