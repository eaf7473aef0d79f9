from urllib.parse import parse_qs, urlsplit

from botocore.session import get_session
from valkey import Valkey

from sunward.runtime import CacheSettings
from sunward.stages.cache.servers import Dialler


def test_a_deployed_cache_is_reached_over_verified_tls_with_an_iam_token():
    settings = CacheSettings("valkeys://shop-user@cache.invalid:6379", iam_name="shop-cache")
    client = Valkey.from_url(
        **Dialler(settings, get_session(), "eu-west-1").arguments(settings.url)
    )
    connection = client.connection_pool.make_connection()
    assert (connection.host, connection.check_hostname) == ("cache.invalid", True)

    user, token = connection.credential_provider.get_credentials()
    signed = urlsplit(f"//{token}")
    query = parse_qs(signed.query)
    assert (user, signed.netloc, signed.path) == ("shop-user", "shop-cache", "/")
    assert (query["Action"], query["User"], query["X-Amz-Expires"]) == (
        ["connect"],
        [user],
        ["900"],
    )
    assert query["X-Amz-Credential"][0].endswith("/eu-west-1/elasticache/aws4_request")
