import subprocess
import sys

from tests.support.configs import ROOT

WITH_ONLY_THE_TEST_EXTRA = """
import runpy, sys
sys.modules.update(aiohttp=None, aws_cdk=None, ministack=None, multidict=None)
runpy.run_module("pytest", run_name="__main__")
"""


def pytest_in(folder):
    command = [sys.executable, "-c", WITH_ONLY_THE_TEST_EXTRA, "-q", "-p", "no:cacheprovider"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def test_a_handler_that_makes_its_client_at_import_is_tested_on_moto():
    assert "2 passed" in pytest_in(ROOT / "examples" / "own_app")


def test_without_a_config_the_fixture_says_what_to_set(tmp_path):
    (tmp_path / "test_it.py").write_text("def test_it(sunward_client): ...")
    assert "Set sunward_config" in pytest_in(tmp_path)
