"""Makes one call. With "pretend", as code that does not tell its client of its grant would."""

import os
from unittest import mock

from botocore.exceptions import ClientError

import sunward


def handler(event, context):
    with mock.patch.dict(os.environ, event.get("pretend", {})):
        client = sunward.client()
    try:
        response = getattr(client, event["method"])(**event["params"])
    except ClientError as error:
        return error.response["Error"]
    finally:
        client.close()
    return {
        "Region": response["ResponseMetadata"]["HTTPHeaders"]["sunward-region"],
        "Item": response.get("Item"),
    }
