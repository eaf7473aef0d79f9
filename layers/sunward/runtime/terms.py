"""A client for the routes through which regions pass each other the news of forced handovers."""

from collections.abc import Mapping
from functools import cache

import orjson
from botocore.exceptions import BotoCoreError
from botocore.session import Session

from sunward.core.clock import Clock
from sunward.ownership import ASK_SECONDS, NoAnswer, PeerTerms, Term, terms_document
from sunward.protocol import ApiClient, Route, json_object


class TermClient:
    """Implements `TermPeers`."""

    def __init__(self, session: Session, clock: Clock) -> None:
        timeouts = ASK_SECONDS, ASK_SECONDS
        self._api = cache(lambda region, url: ApiClient(url, region, session, timeouts, clock))

    def ask(self, region: str, url: str, seconds: float) -> PeerTerms:
        return self._call(region, url, Route.TERMS, b"", seconds)

    def tell(self, region: str, url: str, terms: Mapping[str, Term], seconds: float) -> PeerTerms:
        body = orjson.dumps({"terms": terms_document(terms)})
        return self._call(region, url, Route.TELL_TERMS, body, seconds)

    def prompt(self, region: str, url: str, seconds: float) -> None:
        self._call(region, url, Route.CHECK_TERMS, b"", seconds)

    def _call(self, region: str, url: str, route: Route, body: bytes, seconds: float) -> PeerTerms:
        try:
            response = self._api(region, url).send(route.method, route.path, body, seconds=seconds)
            return PeerTerms.parse(json_object(response.content))
        except (BotoCoreError, ValueError) as error:
            raise NoAnswer(f"{region} gave no terms: {type(error).__name__}.") from None
