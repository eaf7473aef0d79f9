def test_every_table_has_one_reader_of_its_stream_in_each_region(valkey_deployment):
    config = valkey_deployment.config
    receipts = [config.receipts_table_name] * config.has_receipts
    tables = sorted([*map(config.physical_name, config.tables), *receipts])
    for stack in valkey_deployment.regions.values():
        sources = stack.all("Lambda::EventSourceMapping")
        streams = [source["EventSourceArn"] for source in sources]
        invalidator = stack.function("invalidator")
        assert sorted(stack.follow(stream)["TableName"] for stream in streams) == tables
        assert {stack.invoked(source["FunctionName"]).id for source in sources} == {invalidator.id}
        assert set(streams) <= set(stack.grants(invalidator, "dynamodb"))


def test_no_record_is_skipped_or_held_back(stack):
    unwanted = {"FilterCriteria", "MaximumRetryAttempts", "MaximumBatchingWindowInSeconds"}
    for source in stack.all("Lambda::EventSourceMapping"):
        assert source["StartingPosition"] == "TRIM_HORIZON"
        assert not unwanted & set(source)


def test_a_batch_that_keeps_failing_ends_in_a_queue_that_raises_an_alarm(stack):
    source, *_ = stack.all("Lambda::EventSourceMapping")
    destination = source["DestinationConfig"]["OnFailure"]["Destination"]
    queue = [{"Name": "QueueName", "Value": stack.follow(destination).attribute("QueueName")}]
    (alarm,) = [each for each in stack.all("CloudWatch::Alarm") if each.get("Dimensions") == queue]
    assert source["MaximumRecordAgeInSeconds"] < 24 * 3600
    assert "SendMessage" in stack.grants(stack.function("invalidator"), "sqs")[destination]
    assert alarm["Threshold"] == 1


def test_falling_behind_raises_an_alarm_long_before_records_are_dropped(stack):
    (alarm,) = [a for a in stack.all("CloudWatch::Alarm") if a.get("MetricName") == "IteratorAge"]
    seconds_to_alarm = alarm["Threshold"] / 1000 + alarm["Period"] * alarm["EvaluationPeriods"]
    dropped_after = stack.all("Lambda::EventSourceMapping")[0]["MaximumRecordAgeInSeconds"]
    assert alarm["Dimensions"][0]["Value"] == stack.function("invalidator").ref
    assert seconds_to_alarm < dropped_after / 10
