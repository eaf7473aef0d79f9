"""`examples/browser` and `/docs` in Chromium, against a local run."""

import re
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from playwright.sync_api import expect, sync_playwright

from sunward_cli.local import aws
from sunward_cli.local.run import LocalRun
from tests.support.configs import ROOT, config_from
from tests.support.local import fault, http
from tests.support.ports import free_port
from tests.support.programs import program, serving
from tests.support.waiting import eventually

EXAMPLE = ROOT / "examples" / "browser"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

AS_THIS_USER = """async ([method, path]) => {
  const { Sunward } = await import("./sunward.js");
  const { regions } = await (await fetch("/api/session")).json();
  const signIn = async (region) =>
    (await fetch(`/api/credentials?region=${region}`, { method: "POST" })).json();
  const response = await new Sunward(regions, signIn).fetch(path, { method });
  return [response.status, (await response.json()).code ?? null];
}"""

expect.set_options(timeout=30_000)  # the limit only ends a broken test


@pytest.fixture(scope="module")
def site():
    port = free_port()
    config = config_from((EXAMPLE / "sunward.toml").read_text().replace("8080", str(port)))
    with LocalRun(config, port=0, lag=0) as run:
        regions = [f"{region}={url}" for region, url in run.urls.items()]
        with serving(EXAMPLE / "backend.py", *regions, port=port):
            yield SimpleNamespace(run=run, url=f"http://localhost:{port}")


@pytest.fixture(scope="module")
def browser():
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def new_page(browser, site):
    """Each has cookies of its own, and so is another user. A script's error fails the test."""
    errors = []
    with ExitStack() as cleanup:

        def make():
            page = cleanup.enter_context(closing(browser.new_context())).new_page()
            page.on("pageerror", lambda error: errors.append(error))
            return page

        yield make
    fault(site.run, "mend")
    for url in site.run.urls.values():
        eventually(lambda url=url: http("GET", f"{url}/health").status == 200)
    assert errors == []


@pytest.fixture
def page(new_page, site):
    return opened(new_page(), site)


def opened(page, site):
    page.goto(site.url)
    expect(page.locator("#empty")).to_be_visible()
    return page


def submit(page, product):
    page.get_by_label("Product").fill(product)
    page.get_by_label("Total").fill("19.99")
    page.get_by_role("button", name="Place order").click()


def place(page, product):
    submit(page, product)
    expect(page.locator("#orders .product").first).to_have_text(product)


def read_again(page):
    with page.expect_response(lambda each: "items?key=" in each.url and each.ok):
        page.get_by_role("button", name="Read again").click()
    expect(page.get_by_label("Product")).to_be_enabled()


def region_in_use(page):
    return page.locator("#regions [data-state=current] .name").inner_text()


def stored(site, page):
    url = f"{site.run.shared_urls['read']}/tables/orders/items"
    return http("GET", f"{url}?key={page.inner_text('#customer')}&consistent=true").json["items"]


def test_an_order_is_placed_and_cancelled_and_the_page_says_who_answered(page, site):
    place(page, "Tea")
    assert [each["product"] for each in stored(site, page)] == ["Tea"]
    eventually(
        lambda: read_again(page) or page.locator("#answers .cache").first.inner_text() == "hit"
    )
    expect(page.locator("#answers .region").first).to_have_text(region_in_use(page))

    page.get_by_role("button", name="Cancel").click()

    expect(page.locator("#empty")).to_be_visible()


def test_what_a_user_types_stays_text(page):
    typed = '<img src=x onerror="document.title=1"></span><b>&amp; ${x}'
    place(page, typed)
    page.reload()
    expect(page.locator("#orders .product")).to_have_text(typed)
    assert (page.locator("#orders img, #orders b").count(), page.title()) == (0, "Your orders")


def test_one_user_cannot_reach_anothers_orders(page, new_page, site):
    place(page, "A secret")
    (order,) = stored(site, page)
    items, owner = "/tables/orders/items", order["customerId"]
    item = f"{items}/{owner}/{quote(order['orderId'])}"
    other = opened(new_page(), site)

    for request in (
        ("GET", item),
        ("GET", f"{items}?key={owner}"),
        ("GET", items),
        ("DELETE", item),
    ):
        assert other.evaluate(AS_THIS_USER, request) == [403, "forbidden"]

    assert page.evaluate(AS_THIS_USER, ("GET", item)) == [200, None]
    unsigned = "async (url) => (await fetch(url)).status"
    assert other.evaluate(unsigned, site.run.urls["us-east-1"] + item) == 403


def test_its_signatures_are_those_that_botocore_makes(new_page, site):
    """The local run checks none, and API Gateway would."""
    page, sent = new_page(), []
    page.on("request", lambda each: "authorization" in each.headers and sent.append(each))
    place(opened(page, site), "Crème")
    assert {each.method for each in sent} == {"GET", "PUT"}
    for each in sent:
        given = each.headers["authorization"]
        region, names = re.search(r"/([\w-]+)/execute-api/.*SignedHeaders=([^,]+)", given).groups()
        assert each.url.startswith(site.run.urls[region])
        headers = {name: each.headers[name] for name in names.split(";") if name != "host"}
        request = AWSRequest(each.method, each.url, headers, each.post_data_buffer)
        request.context["timestamp"] = headers["x-amz-date"]
        signer = SigV4Auth(Credentials("local", "local"), "execute-api", region)
        text = signer.string_to_sign(request, signer.canonical_request(request))
        assert given.endswith(f"Signature={signer.signature(text, request)}")
        assert "x-amz-security-token" in headers


@pytest.mark.parametrize(("slow", "fast"), [("us-east-1", "eu-west-1"), ("eu-west-1", "us-east-1")])
def test_it_picks_the_fastest_region(new_page, site, slow, fast):
    page = new_page()
    page.add_init_script(f"""
      const usual = fetch, pause = () => new Promise((done) => setTimeout(done, 1500));
      fetch = async (url, init) => {{
        if (url === "{site.run.urls[slow]}/health") await pause();
        return usual(url, init);
      }};
    """)
    expect(opened(page, site).locator("#answers .region")).to_have_text(fast)


@pytest.mark.parametrize("loss", ["down", "stop-api", "unreachable"])
def test_it_carries_on_when_its_region_is_lost(page, site, loss):
    place(page, "Before")
    eventually(site.run.is_quiet)
    lost = region_in_use(page)
    (other,) = site.run.urls.keys() - {lost}
    if loss == "unreachable":
        page.route(f"{site.run.urls[lost]}/**", lambda route: route.abort())
    else:
        fault(site.run, loss, *([lost] if loss == "down" else ["--region", lost]))

    place(page, "After")

    expect(page.locator("#orders .product")).to_have_text(["After", "Before"])
    expect(page.locator("#answers .region").first).to_have_text(other)
    if loss != "stop-api":  # for which a health check's last verdict stands for 2 s
        expect(page.locator("#regions [data-state=down] .name")).to_have_text(lost)


def test_with_no_region_it_says_so_and_keeps_what_was_typed(page, site):
    for region in site.run.urls:
        fault(site.run, "down", region)
    submit(page, "Patience")
    expect(page.get_by_role("alert")).to_contain_text("No region could answer")
    fault(site.run, "mend")

    page.get_by_role("button", name="Place order").click()

    expect(page.locator("#orders .product")).to_have_text(["Patience"])
    expect(page.get_by_role("alert")).to_be_empty()


def test_it_renews_its_credentials_before_they_expire_and_after(page, monkeypatch):
    asked = []
    page.on("request", lambda each: "/api/credentials" in each.url and asked.append(each))
    read_again(page)
    assert len(asked) == 0

    page.clock.set_fixed_time(time.time() + 13 * 60)
    read_again(page)
    assert len(asked) == 1

    monkeypatch.setattr(aws, "time", SimpleNamespace(time=lambda: time.time() + 16 * 60))
    place(page, "After a long sleep")
    assert len(asked) == 2


def test_the_api_docs_can_send_a_request(new_page, site):
    page = new_page()
    page.goto(f"{site.run.urls['us-east-1']}/docs")
    page.get_by_text("Create or replace an item").click()
    page.get_by_placeholder("partition").fill("a/b")
    page.get_by_placeholder("sort").fill("1")
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"customerId": "a/b"')
    assert "`" not in " ".join(page.locator(".opblock-summary").all_inner_texts())
