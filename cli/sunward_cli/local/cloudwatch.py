"""CloudWatch, as far as `GetMetricData` for `ReplicationLatency`."""

import time

import orjson

from sunward_cli.local.dynamodb.replication import Replication
from sunward_cli.local.http.messages import HttpRequest, HttpResponse


def metric_data(replication: Replication, region: str, request: HttpRequest) -> HttpResponse:
    """In JSON, which of CloudWatch's three protocols is the one that ministack's botocore picks."""
    results = []
    for query in orjson.loads(request.body)["MetricDataQueries"]:
        metric = query["MetricStat"]["Metric"]
        dimensions = {each["Name"]: each["Value"] for each in metric["Dimensions"]}
        values = []
        if (metric["Namespace"], metric["MetricName"]) == ("AWS/DynamoDB", "ReplicationLatency"):
            values = [replication.latency(region, dimensions["ReceivingRegion"]) * 1000]
        times = [time.time()] * len(values)
        results.append(
            {"Id": query["Id"], "StatusCode": "Complete", "Timestamps": times, "Values": values}
        )
    body = orjson.dumps({"MetricDataResults": results})
    return HttpResponse(200, {"Content-Type": "application/x-amz-json-1.0"}, body)
