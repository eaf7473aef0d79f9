"""Real boto3 clients and resources whose item operations go through a pipeline.

The package is not named `client`: importing it would replace the function `sunward.client`.
"""

from sunward.clients.factories import client, resource
from sunward.clients.handler import deadline
