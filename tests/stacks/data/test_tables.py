import pytest


def table(deployment, name):
    (found,) = [t for t in deployment.data.all("DynamoDB::GlobalTable") if t["TableName"] == name]
    return found


def scaling(low, high):
    return {
        "MinCapacity": low,
        "MaxCapacity": high,
        "SeedCapacity": low,
        "TargetTrackingScalingPolicyConfiguration": {"TargetValue": 60},
    }


def test_logical_ids_never_change(sandbox, production):
    """CloudFormation takes a new id for a new table, and deletes or abandons the old one."""
    ids = {
        each["TableName"]: each.id
        for deployment in (sandbox, production)
        for each in deployment.data.all("DynamoDB::GlobalTable")
    }
    assert ids == {
        "shop-orders": "TableordersA1D93087",
        "shop.control": "ControlTableF3E1E223",
        "bank.control": "ControlTableF3E1E223",
        "bank-a-b": "TableabC231D965",
        "bank-a.b": "TableabA62E741D",
        "bank-Default": "TableDefault90F6A89D",
    }


def test_every_table_streams_both_images_and_can_be_restored_in_every_region(deployment):
    for name in deployment.config.tables:
        found = table(deployment, deployment.config.physical_name(name))
        assert found["StreamSpecification"] == {"StreamViewType": "NEW_AND_OLD_IMAGES"}
        assert {
            replica["Region"]
            for replica in found["Replicas"]
            if replica["PointInTimeRecoverySpecification"]["PointInTimeRecoveryEnabled"]
        } == set(deployment.config.regions)


@pytest.mark.parametrize(
    ("which", "on_removal", "protected"),
    [("production", "Retain", True), ("sandbox", "Delete", False)],
)
def test_only_a_sandboxs_tables_can_be_deleted(request, which, on_removal, protected):
    tables = request.getfixturevalue(which).data.all("DynamoDB::GlobalTable")
    assert {policy for each in tables for policy in each.on_removal} == {on_removal}
    replicas = [replica for each in tables for replica in each["Replicas"]]
    assert {replica["DeletionProtectionEnabled"] for replica in replicas} == {protected}


def test_keys_keep_their_types_and_roles(production):
    found = table(production, "bank-a-b")
    types = {each["AttributeName"]: each["AttributeType"] for each in found["AttributeDefinitions"]}
    assert types == {"id": "N", "digest": "B", "owner": "S"}
    assert found["KeySchema"] == [
        {"AttributeName": "id", "KeyType": "HASH"},
        {"AttributeName": "digest", "KeyType": "RANGE"},
    ]


def test_a_sharded_index_has_its_shard_in_its_partition_key(sandbox):
    found = table(sandbox, "shop-orders")
    assert found["GlobalSecondaryIndexes"][0]["KeySchema"] == [
        {"AttributeName": "status", "KeyType": "HASH"},
        {"AttributeName": "_shard_by-status", "KeyType": "HASH"},
        {"AttributeName": "createdAt", "KeyType": "RANGE"},
    ]
    shard = {"AttributeName": "_shard_by-status", "AttributeType": "N"}
    assert shard in found["AttributeDefinitions"]


def test_items_expire_only_where_asked(production):
    expiring = table(production, "bank-a-b")["TimeToLiveSpecification"]
    assert expiring == {"AttributeName": "expires", "Enabled": True}
    assert "TimeToLiveSpecification" not in table(production, "bank-a.b")


def test_indexes_project_what_is_asked(sandbox, production):
    def projection(deployment, name):
        return table(deployment, name)["GlobalSecondaryIndexes"][0]["Projection"]

    assert projection(sandbox, "shop-orders") == {"ProjectionType": "ALL"}
    assert projection(production, "bank-a-b") == {"ProjectionType": "KEYS_ONLY"}
    assert projection(production, "bank-a.b") == {
        "ProjectionType": "INCLUDE",
        "NonKeyAttributes": ["note"],
    }


def test_on_demand_maximums_hold_on_every_replica_and_index(production):
    found = table(production, "bank-a-b")
    assert found["BillingMode"] == "PAY_PER_REQUEST"
    for written in (found, *found["GlobalSecondaryIndexes"]):
        assert written["WriteOnDemandThroughputSettings"] == {"MaxWriteRequestUnits": 50}
    for replica in found["Replicas"]:
        (index,) = replica["GlobalSecondaryIndexes"]
        assert replica["ReadOnDemandThroughputSettings"] == {"MaxReadRequestUnits": 100}
        assert index["ReadOnDemandThroughputSettings"] == {"MaxReadRequestUnits": 30}


def test_provisioned_capacity_scales_on_every_replica_and_index(production):
    def reads(part):
        return part["ReadProvisionedThroughputSettings"]["ReadCapacityAutoScalingSettings"]

    def writes(part):
        return part["WriteProvisionedThroughputSettings"]["WriteCapacityAutoScalingSettings"]

    found = table(production, "bank-a.b")
    assert found["BillingMode"] == "PROVISIONED"
    assert writes(found) == scaling(3, 30)
    assert writes(found["GlobalSecondaryIndexes"][0]) == scaling(3, 40)
    for replica in found["Replicas"]:
        assert reads(replica) == scaling(2, 20)
        assert reads(replica["GlobalSecondaryIndexes"][0]) == scaling(2, 7)
