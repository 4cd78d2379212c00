import os
import shutil

import pytest

pytest.register_assert_rewrite("browser", "harness", "jobs", "licences", "sandboxes")

import harness  # noqa: E402
from browser import Page, write_page  # noqa: E402
from harness import CACHE, GIVEN_PYTHON, ONE_PYTHON, PROGRAMS, WRITABLE, compile_cuda_program, execute  # noqa: E402
from sandboxes import box, public_prefix  # noqa: E402, F401


def pytest_addoption(parser):
    parser.addoption(
        "--thorough", action="store_true", help="also run the tests that repeat others with a variation"
    )


def pytest_configure(config):
    if config.option.basetemp:  # A worker is given a folder inside the one that they share.
        folder = os.path.abspath(config.option.basetemp)
        WRITABLE.append(os.path.dirname(folder) if "PYTEST_XDIST_WORKER" in os.environ else folder)


def is_repeat(item):
    usual = item.get_closest_marker("usual_release")
    release = getattr(item, "callspec", None) and item.callspec.params.get("release")
    wanted = 12 if GIVEN_PYTHON else usual and usual.args[0]
    return item.get_closest_marker("thorough") or (wanted and release and release != wanted)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("thorough"):
        config.hook.pytest_deselected(items=[item for item in items if is_repeat(item)])
        items[:] = [item for item in items if not is_repeat(item)]


@pytest.fixture(scope="session", autouse=True)
def shared_folder(tmp_path_factory):
    own = tmp_path_factory.getbasetemp()
    harness.shared_folder = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", params=[12, 13], ids=lambda release: f"cuda{release}")
def release(request):
    return request.param


@pytest.fixture(scope="session")
def python(release):
    """The interpreter of PyPI's PyTorch for that CUDA release."""
    path = ONE_PYTHON if GIVEN_PYTHON else CACHE / f"torch-cu{release}/bin/python"
    assert path.exists(), "run the tests with scripts/test, which installs PyTorch"
    return path


@pytest.fixture(scope="session")
def allocate(tmp_path_factory):
    """A plain CUDA program that does as its arguments say."""
    return compile_cuda_program(PROGRAMS / "allocate.c", tmp_path_factory.mktemp("bin") / "allocate", 13)


@pytest.fixture(scope="session")
def vigilant(tmp_path_factory):
    """A plain CUDA program that notices if it is disturbed."""
    return compile_cuda_program(PROGRAMS / "vigilant.c", tmp_path_factory.mktemp("bin") / "vigilant", 13)


@pytest.fixture(scope="session")
def saboteur(tmp_path_factory):
    """To preload: it makes memtrace's own calls fail, as SABOTAGE says."""
    library = tmp_path_factory.mktemp("lib") / "libsaboteur.so"
    execute("gcc", "-O2", "-D_GNU_SOURCE", "-shared", "-fPIC", PROGRAMS / "saboteur.c", "-o", library)
    return library


@pytest.fixture(params=["woken", "injected"])
def route(request):
    return request.param


@pytest.fixture(scope="session")
def chromium():
    from playwright.sync_api import sync_playwright  # Here, so that the other tests run without it.

    assert shutil.which("chromium"), "run the tests with scripts/test, which installs Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])


@pytest.fixture(scope="session")
def spare_tabs():
    """A new tab is a new process, which costs more than most tests of a page."""
    return []


@pytest.fixture
def open_page(chromium, spare_tabs, tmp_path):
    """Opens the page of a memtrace command. Any console message, error, dialog or request fails the test."""
    pages = []

    def open_one(*arguments, width=1280, color_scheme="light", in_new_tab=False):
        tab = spare_tabs.pop() if spare_tabs and not in_new_tab else chromium.new_page()
        tab.set_viewport_size({"width": width, "height": 720})
        tab.emulate_media(color_scheme=color_scheme)
        pages.append(Page(tab, write_page(tmp_path, *arguments)))
        return pages[-1]

    yield open_one
    for page in pages:
        page.leave()
        spare_tabs.append(page.tab)
        assert not page.complaints
