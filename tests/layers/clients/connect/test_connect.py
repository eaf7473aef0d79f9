import time
from contextlib import closing
from datetime import datetime

import pytest
from boto3.dynamodb.conditions import Key
from botocore.exceptions import ClientError, ParamValidationError

import sunward
from sunward_cli.local.http.messages import HttpResponse
from tests.support.tables import order
from tests.support.waiting import eventually
from tests.support.world import DOWN, EU, US, change


def served_by(response):
    return response["ResponseMetadata"]["HTTPHeaders"]["sunward-region"]


def read(client):
    return served_by(client.get_item(TableName="orders", Key=order()))


def write(client, customer="ada"):
    return served_by(client.put_item(TableName="orders", Item=order(customer)))


def calls(region):
    return [
        each.headers["X-Amz-Target"][18:] for each in region.received if each.path == "/dynamodb"
    ]


def slow_on(path):
    def gateway(request, serve):
        time.sleep(0.4 * (request.target == path))
        return serve()

    return gateway


def test_it_is_boto3_over_the_api(world):
    dynamodb = sunward.connect(world.urls, choose="order", resource=True)
    assert not world.us.received
    with closing(dynamodb.meta.client) as client:
        table = dynamodb.Table("orders")
        with table.batch_writer() as batch:
            for number in "123":
                batch.put_item({"customerId": "ada", "orderId": number, "photo": b"\xff"})
        ada = {"TableName": "orders", "KeyConditionExpression": Key("customerId").eq("ada")}
        pages = client.get_paginator("query").paginate(**ada, Limit=2)
        assert [item["photo"] for page in pages for item in page["Items"]] == [b"\xff"] * 3
        assert isinstance(table.creation_date_time, datetime)
        with pytest.raises(client.exceptions.ResourceNotFoundException):
            client.scan(TableName="nothing")
        with pytest.raises(ParamValidationError):
            client.put_item(TableName="orders")
        with pytest.raises(ClientError, match="Use boto3 for DeleteTable"):
            table.delete()


@pytest.mark.parametrize(("choose", "path"), [("latency", "/health"), ("bandwidth", "/bandwidth")])
def test_it_reads_from_the_region_that_measures_best(world, connect, choose, path):
    world.us.gateway = slow_on(path)
    assert read(connect(world.urls, choose=choose)) == EU


def test_at_random_each_client_keeps_to_its_choice(world, connect, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("random.random", iter([0.9, 0.1, 0.2, 0.8]).__next__)
        first, second = (connect(world.urls, choose="random") for _ in range(2))
    assert [read(first), read(second), read(first)] == [EU, US, EU]


def test_it_skips_an_unhealthy_region_and_leaves_one_that_fails(world, connect):
    client = connect(world.urls, choose="order")
    assert read(client) == US
    world.us.gateway = lambda *_: HttpResponse(502, {}, b"")
    assert [read(client), read(client), read(connect(world.urls, choose="order"))] == [EU] * 3
    assert calls(world.us) == ["GetItem"] * 2


def test_writes_go_straight_to_the_owner_and_follow_it(world, connect):
    client = connect(world.urls[::-1], choose="order")
    assert (read(client), write(client)) == (EU, US)
    world.hand_over(world.us, EU)
    assert (write(client), write(client)) == (EU, EU)
    assert calls(world.us) == ["PutItem"] * 2
    assert calls(world.eu) == ["GetItem", "PutItem", "PutItem"]


def test_without_leave_to_ask_it_learns_the_owner_from_an_answer(world, connect):
    denied = HttpResponse(403, {}, b"{}")
    world.eu.gateway = lambda request, serve: denied if request.target == "/owners" else serve()
    client = connect(world.urls[::-1], choose="order")
    assert (write(client), write(client), calls(world.eu)) == (US, US, ["PutItem"])


def test_each_key_goes_straight_to_its_home(homes, connect):
    client = connect(homes.urls, choose="order")
    assert (write(client, "eu#a"), write(client, "us#b")) == (EU, US)
    assert calls(homes.us) == calls(homes.eu) == ["PutItem"]


@pytest.mark.parametrize(("status", "seconds"), [(429, 10), (502, 10), (403, 300)])
def test_it_asks_for_the_homes_again_after_a_refusal(homes, connect, status, seconds):
    refusals = [HttpResponse(status, {}, b"{}")]
    homes.us.gateway = lambda request, serve: (
        refusals.pop() if request.path == "/owners" and refusals else serve()
    )
    client = connect(homes.urls, choose="order")
    write(client, "us#a")
    homes.skip(seconds - 8)
    write(client, "us#a")
    assert [each.path for each in homes.us.received].count("/owners") == 1
    homes.skip(8)
    assert (write(client, "eu#a"), calls(homes.us)) == (EU, ["PutItem"] * 2)


def test_it_finds_a_forced_owner_when_the_old_one_is_gone(world, connect):
    client = connect(world.urls, choose="order")
    write(client)
    world.us.gateway = lambda *_: DOWN
    with pytest.raises(ClientError, match=f"RegionUnavailableException.*{US} cannot be reached"):
        write(client)
    change(world.eu, "force", scopes=["primary"])
    world.skip(2)
    assert write(client) == EU


def test_a_region_that_missed_a_forced_handover_does_not_win_its_writes_back(world, connect):
    client = connect(world.urls, choose="order")
    write(client)
    world.us.gateway = lambda request, serve: DOWN if request.body else serve()
    change(world.eu, "force", scopes=["primary"])
    world.skip(2)
    assert write(client) == EU
    world.us.gateway = lambda request, serve: serve()
    world.clock.sleep(10)
    eventually(lambda: read(client) == US)
    world.skip(300)
    assert write(client) == EU


def test_a_write_of_unknown_outcome_is_never_sent_again(world, connect):
    client = connect(world.urls, choose="order")
    read(client)
    world.us.gateway = lambda request, serve: serve()._replace(status=502, body=b"")
    with pytest.raises(client.exceptions.InternalServerError, match="may or may not"):
        write(client)
    assert (calls(world.us), calls(world.eu)) == (["GetItem", "PutItem"], [])


class TestARegionThatIsDown:
    """It would take a write and never answer, which a 504 stands for here."""

    HUNG = HttpResponse(504, {}, b"")

    def refuse(self, world):
        """Makes the owner hang for this client, while the other region refuses cleanly."""
        world.us.gateway = lambda request, serve: (
            DOWN if "Sunward-Waited" in request.headers else self.HUNG
        )

    def test_it_is_sent_no_write_so_a_clean_refusal_stays_one(self, world, connect):
        self.refuse(world)
        client = connect(world.urls, choose="order")
        for _ in range(2):
            with pytest.raises(ClientError, match="RegionUnavailableException"):
                write(client)

    def test_another_regions_refusal_casts_doubt_on_an_old_health_check(self, world, connect):
        world.eu.gateway = lambda request, serve: DOWN if request.path == "/owners" else serve()
        client = connect(world.urls[::-1], choose="order")
        read(client)
        self.refuse(world)
        with pytest.raises(ClientError, match="RegionUnavailableException"):
            write(client)

    def test_a_client_with_one_region_waits_for_it_to_pass_a_check(self, world, connect):
        client = connect(world.urls[0])
        world.us.gateway = lambda *_: self.HUNG
        with pytest.raises(ClientError, match=r"RegionUnavailableException.*it is down"):
            write(client)
        assert calls(world.us) == []
        world.us.gateway = lambda request, serve: serve()
        assert write(client) == US

    def test_a_region_that_only_refuses_the_health_route_is_not_down(self, world, connect):
        denied = HttpResponse(403, {}, b"{}")
        world.us.gateway = lambda request, serve: denied if request.path == "/health" else serve()
        assert write(connect(world.urls[0])) == US


def test_a_signed_in_client_renews_and_follows_a_handover(homes, connect):
    issued = []

    def sign_in():
        issued.append(homes.us.request("POST", "/sign-in", {"table": "orders", "key": "eu#a"}).json)
        return issued[-1]

    client = connect(sign_in=sign_in)
    assert (write(client, "eu#a"), write(client, "eu#a"), len(issued)) == (EU, EU, 1)
    homes.skip(800)
    assert (write(client, "eu#a"), len(issued)) == (EU, 2)
    homes.hand_over(homes.eu, US, "europe")
    assert (write(client, "eu#a"), len(issued)) == (US, 3)
    assert issued[-1]["access_key_id"] in homes.us.received[-1].headers["Authorization"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either"),
        ({"urls": ["http://example.com"]}, "give https"),
        ({"urls": [None]}, "None is not an API's URL"),
        ({"urls": "http://127.0.0.1:port"}, "give https"),
        ({"urls": "http://127.0.0.1:9/#top"}, "give https"),
        ({"urls": "http://127.0.0.1:9/v1,http://127.0.0.1:9/v2"}, "give https"),
        ({"sign_in": {"region": US}}, "must be a function"),
        ({"urls": "http://127.0.0.1:9", "choose": "nearest"}, "use latency"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sunward.connect(**arguments)
