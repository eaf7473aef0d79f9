"""`sunward hot`, whose key values need more than the policy for `sunward status`."""

import json

from tests.rehearsal.test_admin import INVOKE


def test_every_region_reads_its_counts_as_the_deployed_cache_user(caller, config):
    hot = caller.sunward("hot", "orders", "--json")

    assert hot.returncode == 0, hot.stderr
    assert json.loads(hot.stdout)["regions"] == {each: {"error": None} for each in config.regions}


def test_leave_to_see_the_status_is_not_leave_to_see_key_values(deployed, config):
    routes = deployed.routes("GET/admin/cache", "GET/admin/control/*")
    watcher = deployed.user("status-only", INVOKE, resources=routes)

    assert watcher.send(config.regions[0], "GET", "/admin/cache").status == 200
    assert watcher.send(config.regions[0], "GET", "/admin/hot").status == 403
