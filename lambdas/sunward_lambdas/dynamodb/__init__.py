"""The /dynamodb routes: DynamoDB's own JSON protocol, with its own errors."""

from sunward_lambdas.dynamodb.views import DynamoDBViews, as_dynamodb_error
