import { DynamoDBClient } from "@aws-sdk/client-dynamodb";

/** A DynamoDB client that signs for one region's API. `url` is its stack's output ApiUrl. */
export function gatewayClient(url, region) {
  const client = new DynamoDBClient({ endpoint: url, region, signingName: "execute-api" });
  const stage = new URL(url).pathname.replace(/\/$/, "");
  client.middlewareStack.add(
    (next, { commandName }) => (args) => {
      // In the path, since API Gateway does not promise to pass X-Amz-Target on.
      args.request.path = `${stage}/dynamodb/${commandName.replace(/Command$/, "")}`;
      return next(args);
    },
    { step: "build" },
  );
  return client;
}
